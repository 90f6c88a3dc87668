"""`outrider cancel`: end tasks and their descendants."""

from collections.abc import Iterator
from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS, AccessDenied, Client, Unavailable
from outrider.models import TaskStatus
from outrider_server.cli._client import Address, Json, Label, Since, Space, StateFilter, Until, connect
from outrider_server.cli._selection import (
    DryRun,
    Outcome,
    ReasonFilter,
    Selection,
    StageFilter,
    TaskId,
    WorkflowFilter,
    report,
)

_AT_ONCE = 250


def command(
    id: TaskId = None,
    note: Annotated[str, typer.Option(envvar="OUTRIDER_NOTE", help="Why, for the trace.")] = "cancelled by a person",
    state: StateFilter = None,
    label: Label = None,
    since: Since = None,
    until: Until = None,
    workflow: WorkflowFilter = None,
    stage: StageFilter = None,
    reason: ReasonFilter = None,
    dry_run: DryRun = False,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Cancel tasks, with their descendants. Exits 1 if any is refused."""
    selection = Selection(id, state, label, since, until, workflow, stage, reason)
    with connect(address, space) as client:
        tasks = selection.tasks(client, eligible=lambda status: status.state in ("running", "suspended"))
        report(_cancelled(client, tasks, note, dry_run), "cancelled", dry_run, as_json)


def _cancelled(client: Client, tasks: list[TaskStatus], note: str, dry_run: bool) -> Iterator[Outcome]:
    for start in range(0, len(tasks), _AT_ONCE):
        some = tasks[start : start + _AT_ONCE]
        calls = [("cancel_task", {"task": it.id, "note": note}) for it in some if it.state != "done" and not dry_run]
        replies = iter(client._transport.call_many(calls))
        for it in some:
            error = "it is already done" if it.state == "done" else next(replies, None)
            if isinstance(error, Unavailable | AccessDenied):
                raise type(error)(f"stopped at task {it.id!r}: {error}")
            if isinstance(error, str | Exception):
                yield Outcome(it.id, dry_run, str(error), it.state, it.stage, it.note)
            elif dry_run or it.state == "cancelled":
                yield Outcome(it.id, dry_run, None, it.state, it.stage, it.note)
            else:
                yield Outcome(it.id, dry_run, None, "cancelled", it.stage, note)
