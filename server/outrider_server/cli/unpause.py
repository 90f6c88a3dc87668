"""`outrider unpause`: the end of an emergency stop."""

from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._labels import parse_labels
from outrider_server.cli._output import print_json, say
from outrider_server.cli.pause import PausedLabel, whom


def command(
    agent: Annotated[str, typer.Argument(help="The agent to let go; without one, the space.")] = "",
    label: PausedLabel = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Let a paused space, agent or label go on. The last two stay paused when their space goes on."""
    labels = parse_labels(label)
    with connect(address, space) as client:
        was_paused = client.unpause(agent, labels=labels or None)
    if as_json:
        facts = {"space": space, "agent": agent or None, **({"labels": labels} if labels else {})}
        print_json({**facts, "paused": False, "was_paused": was_paused})
    else:
        say(f"{whom(space, agent, labels)} {'goes on' if was_paused else 'was not paused'}.")
