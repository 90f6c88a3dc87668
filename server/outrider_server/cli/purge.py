"""`outrider purge`: remove finished tasks' content from the store."""

from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space, connect_for_long_work
from outrider_server.cli._labels import parse_labels
from outrider_server.cli._output import fail, print_json, say


def command(
    task_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="A root task that is done or cancelled. Without it, give --label."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option("--label", help="Purge every finished task with NAME=VALUE; repeatable.")
    ] = None,
    remove_labels: Annotated[
        bool, typer.Option("--remove-labels", help="Remove their labels too, also from `outrider usage`.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Remove finished tasks' content from the store's files, for good. Their ids and totals stay."""
    if bool(task_id) == bool(label):
        fail("give a task's ID or --label, and not both")
    count, unfinished = 1, 0
    with connect_for_long_work(address, space) as client:
        if task_id:
            client.task(task_id).purge(remove_labels=remove_labels)
        else:
            count, unfinished = client.purge(labels=parse_labels(label), remove_labels=remove_labels)
    if as_json:
        print_json({"purged": task_id} if task_id else {"purged": count, "unfinished": unfinished})
    elif task_id:
        say(f"Purged task {task_id}. Backups made before now still hold its content.")
    else:
        say(f"Purged {count:,} task{'s' * (count != 1)}. Backups made before now still hold their content.")
    if unfinished:
        fail(f"{unfinished:,} with that label are unfinished, and were not purged; `outrider cancel --label` ends them")
