"""Reading tasks: one task's status, and lists of live and archived ones."""

from collections.abc import Iterable, Iterator

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as pb
from outrider_core.rules.budgets import periods
from outrider_core.rules.budgets.remaining import elapsed, fill_amounts, fill_remaining
from outrider_core.rules.shared import Call, Park
from outrider_core.rules.shared.call import described
from outrider_core.rules.shared.paging import page
from outrider_core.rules.shared.stops import is_only_watched
from outrider_core.rules.tasks import watchdog
from outrider_core.state import counters
from outrider_core.state.waits import Blocker
from outrider_core.state.world import Task, root_of

STATES = {
    "running": pb.TASK_STATE_RUNNING,
    "suspended": pb.TASK_STATE_SUSPENDED,
    "done": pb.TASK_STATE_DONE,
    "cancelled": pb.TASK_STATE_CANCELLED,
}
PAGE_TASKS = 500
_DESCENDANTS_NAMED = 20

# A task's number, its status, and whether a listing wants it.
_Judged = tuple[int, pb.TaskStatus, bool]


def get_task(call: Call, request: pb.GetTaskRequest, response: pb.GetTaskResponse) -> None:
    task = call.task()
    if call.may_wait and not task.ended:
        raise Park(("task", task.id), blocker=Blocker("task", task.id, "") if task.parent else None)
    response.status.CopyFrom(describe(call, task))
    if not task.ended:
        response.status.budgets.extend(periods.describe(call, share) for share in periods.shares(call, task))
        response.status.pauses.extend(_pauses_on(call, task))
        if task.run and task.run.rule and task.run.due:
            response.status.delay_ends_in = task.run.due - call.world.now
    if request.with_result:
        response.result_json = (task.record.exports or (task.run.payload if task.run else b"")).decode()


def _pauses_on(call: Call, task: Task) -> Iterator[str]:
    if pauses := call.world.pauses:
        agents = {"", *watchdog.agents_of(task), *(step.agent for step in task.steps.values())}
        yield from (described(pause) for agent, pause in pauses.items() if agent in agents)
    if pause := call.label_pause(task):
        yield described(pause)


def list_tasks(call: Call, request: pb.ListTasksRequest, response: pb.ListTasksResponse) -> None:
    """The server has fetched the next PAGE_TASKS archived roots below the page token."""
    world = call.world
    before = request.page_token or world.revision + 1
    live = call.task().tree()[1:] if call.task_id else [task for task in world.tasks.values() if not task.parent]
    state, labels = request.state, dict(request.labels).items()
    archived = () if state == pb.TASK_STATE_SUSPENDED else call.summaries  # such a task stays in memory
    # A root counts as suspended while a task beneath it is, if the caller asks for that.
    blocked = (
        set(map(root_of, world.escalations)) if request.with_descendants and state == pb.TASK_STATE_SUSPENDED else set()
    )
    found: dict[int, bytes | Task] = {number: status for number, status in archived if number < before}
    for task in live:  # filtered by record first, since describing a task costs far more
        record = task.record
        fits = (not state or state == STATES[record.state] or task.id in blocked) and (
            not labels or labels <= record.labels.items()
        )
        if record.number < before and (fits or record.number in found):
            found[record.number] = task
    numbers = sorted(found, reverse=True)[:PAGE_TASKS]
    statuses = ((number, _as_status(call, found[number])) for number in numbers)
    judged = ((number, status, _matches(status, request)) for number, status in statuses)
    scanned, _ = page((row, row[1].ByteSize()) for row in _until_full(judged, request.page_size))
    response.tasks.extend(status for _, status, matches in scanned if matches)
    all_too_old = all(status.opened_at < request.since for _, status, _ in scanned)
    if (len(scanned) < len(numbers) or len(numbers) == PAGE_TASKS) and not all_too_old:
        response.next_page_token = scanned[-1][0]


def _until_full(rows: Iterable[_Judged], most: int) -> Iterator[_Judged]:
    for row in rows:
        yield row
        if row[2] and (most := most - 1) == 0:
            return


def _as_status(call: Call, task: bytes | Task) -> pb.TaskStatus:
    return pb.TaskStatus.FromString(task) if isinstance(task, bytes) else describe(call, task)


def _matches(status: pb.TaskStatus, request: pb.ListTasksRequest) -> bool:
    is_blocked = (
        request.with_descendants and request.state == pb.TASK_STATE_SUSPENDED and status.suspended_descendants > 0
    )
    return (
        (request.state in (pb.TASK_STATE_UNSPECIFIED, status.state) or is_blocked)
        and request.id_contains in status.id
        and all(status.labels.get(name) == value for name, value in request.labels.items())
        and request.since <= status.opened_at < (request.until or float("inf"))
    )


def describe(call: Call, task: Task) -> pb.TaskStatus:
    record, spent = task.record, task.budget.spent()
    status = pb.TaskStatus(
        id=task.id,
        state=STATES[record.state],
        note=record.note,
        profile=record.profile,
        labels=record.labels,
        unconfirmed_tokens=spent[counters.UNCONFIRMED],
        overrun_tokens=spent[counters.OVERRUN],
        estimated_tokens=spent[counters.ESTIMATED],
        unpriced_tokens=spent[counters.UNPRICED],
        opened_at=record.opened_at,
        ended_at=record.ended_at,
        descendants=task.descendants,
        currency=call.space.settings.currency,
        shadow=is_only_watched(call, task),
    )
    fill_amounts(status.limits, record.limits, record.max_seconds)
    fill_amounts(status.spent, spent, record.ended_at - record.opened_at if task.ended else elapsed(call, task))
    fill_amounts(status.held, task.budget.held())
    fill_remaining(call, task, status.remaining)
    if run := task.run:
        status.workflow, status.workflow_version, status.stage = run.workflow, run.version, run.stage
    if escalation := call.world.escalations.get(task.id):
        status.escalation, status.awaits_approval = escalation.id, bool(escalation.choices)
    stops: dict[tuple[int, bool], pb.Stop] = {}
    for member in task.tree():
        status.suspended_descendants += member is not task and member.record.state == "suspended"
        for key, tally in member.tallies.items():
            if key not in stops:
                reason = common.Reason.ValueType(tally.reason)
                stops[key] = status.stops.add(reason=reason, shadow=tally.shadow, message=tally.message)
            stops[key].count += tally.count
            if member is not task and len(stops[key].descendants) < _DESCENDANTS_NAMED:
                stops[key].descendants.append(member.id)
    return status
