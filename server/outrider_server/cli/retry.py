"""`outrider retry`: run workflow tasks again from a stage."""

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
    WorkflowFilter,
    act_on_each,
)


def command(
    id: TaskId = None,
    from_stage: Annotated[
        str, typer.Option("--from", envvar="OUTRIDER_FROM", help="Where to start; by default, the stage it is at.")
    ] = "",
    latest_workflow: Annotated[
        bool,
        typer.Option(
            "--latest-workflow", envvar="OUTRIDER_LATEST_WORKFLOW", help="Follow the workflow as it is configured now."
        ),
    ] = False,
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
    """Run workflow tasks again from a stage, with their present payloads. Exits 1 if any is refused."""
    selection = Selection(id, state, label, since, until, workflow, stage, reason)
    with connect(address, space) as client:

        def retry(status: TaskStatus) -> None:
            client.task(status.id).retry(from_stage, latest_workflow=latest_workflow, dry_run=dry_run)

        tasks = selection.tasks(client, eligible=lambda status: bool(status.workflow) and not status.awaits_approval)
        act_on_each(client, tasks, retry, "retried", dry_run, as_json)
