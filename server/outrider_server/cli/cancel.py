"""`outrider cancel`: end tasks and their descendants."""

from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider.models import TaskStatus
from outrider_server.cli._client import Address, Json, Label, Since, Space, StateFilter, Until, connect
from outrider_server.cli._selection import (
    DryRun,
    ReasonFilter,
    Selection,
    StageFilter,
    TaskId,
    Unfit,
    WorkflowFilter,
    act_on_each,
)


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

        def cancel(status: TaskStatus) -> None:
            if status.state == "done":
                raise Unfit("it is already done")
            if not dry_run:
                client.task(status.id).cancel(note)

        tasks = selection.tasks(client, eligible=lambda status: status.state in ("running", "suspended"))
        act_on_each(client, tasks, cancel, "cancelled", dry_run, as_json)
