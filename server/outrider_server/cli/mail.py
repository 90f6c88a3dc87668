"""`outrider mail`: what is in a task's mailboxes."""

from dataclasses import asdict
from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._figures import local_time
from outrider_server.cli._output import print_json, print_table, say

_TEXT_LENGTH = 200


def command(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="The task, or a child task as PARENT/NAME.")],
    agent: Annotated[str, typer.Argument(help="Only this agent's mailbox.")] = "",
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """List a task's unacknowledged messages, without delivering them."""
    with connect(address, space) as client:
        letters = client.task(task_id).mail(agent)
    if as_json:
        print_json([asdict(letter) for letter in letters])
    elif letters:
        rows = (
            (
                it.recipient,
                it.sender,
                it.state,
                local_time(it.sent_at),
                it.text[:_TEXT_LENGTH] + "…" * (len(it.text) > _TEXT_LENGTH),
            )
            for it in letters
        )
        print_table(("to", "from", "state", "sent", "text"), rows)
    else:
        say(f"No message is waiting{f' for {agent}' if agent else ''} in task {task_id}.")
