"""`outrider unpause`: the end of an emergency stop."""

from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._output import print_json, say


def command(
    agent: Annotated[str, typer.Argument(help="The agent to let go; without one, the space.")] = "",
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Let a paused space or agent go on. Agents paused by name stay paused when their space goes on."""
    with connect(address, space) as client:
        was_paused = client.unpause(agent)
    if as_json:
        print_json({"space": space, "agent": agent or None, "paused": False, "was_paused": was_paused})
    else:
        who = f"Agent {agent!r} of space {space!r}" if agent else f"Space {space!r}"
        say(f"{who} goes on." if was_paused else f"{who} was not paused.")
