"""`outrider pause`: the emergency stop."""

from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._output import print_json, say


def command(
    agent: Annotated[str, typer.Argument(help="The agent to hold, in every task; without one, the space.")] = "",
    note: Annotated[str, typer.Option("--note", envvar="OUTRIDER_NOTE", help="Why; refusals repeat it.")] = "",
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Hold a space or an agent: nothing new is reserved, sent or claimed, and its deadlines stand still."""
    with connect(address, space) as client:
        client.pause(agent, note=note)
    if as_json:
        print_json({"space": space, "agent": agent or None, "paused": True})
    else:
        who = f"Agent {agent!r} of space {space!r}" if agent else f"Space {space!r}"
        say(f"{who} is paused. Calls in flight can still settle; `outrider unpause` lets it go on.")
