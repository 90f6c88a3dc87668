"""`outrider dead-letters`: messages that were never acknowledged, and sending them again."""

from dataclasses import asdict
from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._figures import local_time
from outrider_server.cli._output import fail, print_json, print_table, say

TEXT_LENGTH = 80


def command(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="The task, or a child task as PARENT/NAME.")],
    message_ids: Annotated[list[str] | None, typer.Argument(metavar="[MESSAGE]...", help="Only these.")] = None,
    resend: Annotated[
        bool, typer.Option("--resend", envvar="OUTRIDER_RESEND", help="Put them back in their mailboxes.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """List the dead letters of a task and its descendants, or send them again."""
    with connect(address, space) as client:
        members = [client.task(task_id), *(client.task(status.id) for status in client.tasks(under=task_id))]
        letters = [(task, letter) for task in members for letter in task.dead_letters()]
        if message_ids:
            letters = [(task, letter) for task, letter in letters if letter.id in message_ids]
            if missing := sorted(set(message_ids) - {letter.id for _, letter in letters}):
                fail(f"task {task_id!r} has no dead letter {missing[0]!r}")
        if resend:
            letters = [(task, letter) for task, letter in letters if task.resend_dead_letters(letter.id)]
    if as_json:
        print_json([{"task": task.id, **asdict(letter)} for task, letter in letters])
    elif not letters:
        say(f"Task {task_id} has no dead letters.")
    else:
        rows = (
            (mail.id, task.id, local_time(mail.sent_at), mail.sender, mail.recipient, mail.text[:TEXT_LENGTH])
            for task, mail in letters
        )
        print_table(("message", "task", "sent", "from", "to", "text"), rows, "Sent again:" if resend else None)
