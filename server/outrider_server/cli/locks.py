"""`outrider locks`: who holds a board's locks and who waits, and breaking one."""

from dataclasses import asdict
from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Space
from outrider_server.cli._output import fail, print_json, print_table, say
from outrider_server.cli.board import TaskId, open_board

NAMELESS = "(no name)"


def command(
    key: Annotated[
        str | None,
        typer.Option("--break", metavar="KEY", envvar="OUTRIDER_BREAK", help="End this lock, whoever holds it."),
    ] = None,
    task: TaskId = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """List the locks on the space's board or a task's, with their holders and waiters, or break one."""
    with open_board(address, space, task) as board:
        leases = board.locks() if key is None else [board.break_lock(key) or fail(f"{key!r} is not locked")]
    if as_json:
        print_json([asdict(lease) for lease in leases])
    elif key is not None:
        say(f"Broke the lock on {key}, held by {leases[0].holder or NAMELESS}.")
    elif not leases:
        say("No locks are held on " + ("the space's board; --task shows a task's." if task is None else f"{task}."))
    else:
        rows = (
            (
                lease.key,
                _who(lease.holder, lease.holder_task),
                lease.token,
                f"{lease.expires_in:.1f} s",
                ", ".join(map(_who, lease.waiters, lease.waiter_tasks)),
            )
            for lease in leases
        )
        print_table(("key", "holder", "token", "expires in", "waiters"), rows)


def _who(agent: str, task: str) -> str:
    return (agent or NAMELESS) + (f" (task {task})" if task else "")
