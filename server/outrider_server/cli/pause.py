"""`outrider pause`: the emergency stop."""

from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._labels import parse_labels
from outrider_server.cli._output import complain, print_json, say

# It has no variable, since one that was set for another command must not narrow an emergency stop.
PausedLabel = Annotated[list[str] | None, typer.Option("--label", help="The tasks with NAME=VALUE; repeatable.")]


def command(
    agent: Annotated[str, typer.Argument(help="The agent to hold, in every task; without one, the space.")] = "",
    note: Annotated[str, typer.Option("--note", envvar="OUTRIDER_NOTE", help="Why; refusals repeat it.")] = "",
    label: PausedLabel = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Hold a space, an agent, or the tasks with a label: nothing new is reserved, sent or claimed."""
    labels = parse_labels(label)
    with connect(address, space) as client:
        client.pause(agent, note=note, labels=labels or None)
        is_unused = bool(labels) and not any(client.tasks(labels=labels, state="running"))
    if is_unused:
        complain("warning: no running task has that label now; any that opens with it will be held")
    if as_json:
        print_json({"space": space, "agent": agent or None, **({"labels": labels} if labels else {}), "paused": True})
    else:
        paused = whom(space, agent, labels)
        say(f"{paused} is paused. Calls in flight can still settle; `outrider unpause` lets it go on.")


def whom(space: str, agent: str, labels: dict[str, str]) -> str:
    if labels:
        return f"Work labelled {' and '.join(map('='.join, labels.items()))} in space {space!r}"
    return f"Agent {agent!r} of space {space!r}" if agent else f"Space {space!r}"
