"""`outrider purge`: remove a finished task's content from the store."""

from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._output import print_json, say

# The whole store is rewritten, and a backup that is running must finish.
PURGE_SECONDS = 600.0


def command(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="A root task that is done or cancelled.")],
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Remove a finished task's content from the store's files, for good. Its id and totals stay."""
    with connect(address, space) as client:
        client.task(task_id).status()  # so that a sidecar that is down is reported quickly
    with connect(address, space, timeout=PURGE_SECONDS) as client:
        client.task(task_id).purge()
    if as_json:
        print_json({"purged": task_id})
    else:
        say(f"Purged task {task_id}. Backups made before now still hold its content.")
