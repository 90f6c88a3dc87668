"""What `retry`, `resolve` and `cancel` share: choosing tasks by id or by filters, and acting on each in turn."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, astuple, dataclass
from typing import Annotated

import typer

from outrider import Client, InvalidCall, Refused, Unavailable
from outrider.models import TaskStatus
from outrider.v1.common_pb2 import Reason
from outrider_core.routing.conditions import suggestion
from outrider_server.cli._client import TaskState, find_tasks
from outrider_server.cli._output import complain, fail, print_json, say

_FILTERS = "--state, --label, --since, --until, --workflow, --stage or --reason"
_REASONS = [name.removeprefix("REASON_").lower() for name, number in Reason.items() if number]

TaskId = Annotated[str | None, typer.Argument(metavar="[ID]", help="The task. Without it, give filters.")]
WorkflowFilter = Annotated[
    str | None, typer.Option("--workflow", envvar="OUTRIDER_WORKFLOW", help="Only runs of this workflow.")
]
StageFilter = Annotated[str | None, typer.Option("--stage", envvar="OUTRIDER_STAGE", help="Only tasks at this stage.")]
ReasonFilter = Annotated[
    str | None,
    typer.Option("--reason", envvar="OUTRIDER_REASON", help="Only tasks now suspended for this, such as step_failed."),
]
Arbiter = Annotated[
    str | None,
    typer.Option("--arbiter", envvar="OUTRIDER_ARBITER", help="Act as this arbiter, on its escalations alone."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", envvar="OUTRIDER_DRY_RUN", help="List what would be done, and change nothing.")
]


class Unfit(Exception):
    """The command cannot be carried out on this task."""


@dataclass(frozen=True)
class Selection:
    """One task, or those that pass every filter."""

    id: str | None
    state: TaskState | None
    labels: list[str] | None
    since: str | None
    until: str | None
    workflow: str | None
    stage: str | None
    reason: str | None

    def __post_init__(self) -> None:
        # An unset shell variable must not widen the selection.
        if "" in astuple(self):
            fail("an ID or a filter is empty")
        if self.id and any(astuple(self)[1:]):
            fail(f"give an ID or filters ({_FILTERS}, or their OUTRIDER_* variables), not both")
        if not any(astuple(self)):
            fail(f"give a task's ID, or at least one of {_FILTERS}")
        require_reason(self.reason)

    def tasks(self, client: Client, eligible: Callable[[TaskStatus], bool], arbiter: str = "") -> list[TaskStatus]:
        """Oldest first. Filters pass over tasks that are not `eligible`, but a named one gets its refusal."""
        if self.id:
            return [client.task(self.id).status()]
        state = self.state or (TaskState.suspended if self.reason else None)
        found = [
            status
            for status in find_tasks(client, state, self.labels, self.since, self.until)
            if eligible(status) and self.workflow in (None, status.workflow) and self.stage in (None, status.stage)
        ]
        if self.reason:
            stopped = {each.task.id for each in client.escalations(arbiter=arbiter) if each.reason == self.reason}
            found = [status for status in found if status.id in stopped]
        return found[::-1]


def deciding_as(arbiter: str | None) -> str:
    """No name means a person, who has no allowance, so an unset shell variable must not pass for none."""
    if arbiter == "":
        fail("--arbiter is empty")
    return arbiter or ""


def require_reason(reason: str | None) -> None:
    if reason is not None and reason not in _REASONS:
        hint = suggestion(reason, _REASONS) or "; `outrider escalations` shows each task's"
        fail(f"there is no reason {reason!r}{hint}")


@dataclass(frozen=True)
class Outcome:
    """Where a task stands after the command."""

    task: str
    dry_run: bool
    error: str | None
    state: str
    stage: str
    note: str


def act_on_each(
    client: Client, tasks: Iterable[TaskStatus], act: Callable[[TaskStatus], None], done: str, dry: bool, as_json: bool
) -> None:
    report((_try(client, status, act, dry) for status in tasks), done, dry, as_json)


def report(results: Iterable[Outcome], done: str, dry: bool, as_json: bool) -> None:
    """One task's refusal does not stop the rest, but makes the exit status 1. A sidecar that is down does stop them."""
    verb = f"would be {done}" if dry else done
    outcomes: list[Outcome] = []
    try:
        for outcome in results:
            outcomes.append(outcome)
            if outcome.error:
                complain(f"{outcome.task}: {outcome.error}")
            elif not as_json:
                stands = outcome.state + (f" at {outcome.stage}" if outcome.stage else "")
                why = f": {outcome.note}" if outcome.state == "suspended" else ""
                say(f"{outcome.task} {verb}" + ("" if outcome.state == done else f"; it is {stands}{why}"))
    finally:
        refused = sum(outcome.error is not None for outcome in outcomes)
        if as_json:
            print_json([asdict(outcome) for outcome in outcomes])
        elif len(outcomes) != 1:
            say(f"{len(outcomes) - refused:,} {verb}" + (f", {refused:,} refused" if refused else ""))
    if refused:
        raise typer.Exit(1)


def _try(client: Client, status: TaskStatus, act: Callable[[TaskStatus], None], dry: bool) -> Outcome:
    error = None
    try:
        act(status)
        if not dry:
            status = client.task(status.id).status()
    except (Refused, InvalidCall, Unfit) as refusal:
        error = str(refusal)
    except Unavailable as down:
        raise Unavailable(f"stopped at task {status.id!r}, whose outcome is unknown: {down}") from None
    return Outcome(status.id, dry, error, status.state, status.stage, status.note)
