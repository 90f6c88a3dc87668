"""A task's states and the moves between them: opening one, ending one, and freeing what it held."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from outrider.v1 import common_pb2 as common
from outrider_core.rules.shared import Call, Invalid, Refuse, inputs, quoted, results, trace
from outrider_core.settings import BUILT_IN_PROFILES, Profile
from outrider_core.state import events
from outrider_core.state.world import Task

_DECISIONS_KEPT = 200

# A task opens as running. From each state, these are the states that it may move to.
_MOVES: dict[events.TaskState, set[events.TaskState]] = {
    "running": {"suspended", "done", "cancelled", "running"},  # the last by `retry_task`
    "suspended": {"running", "done", "cancelled"},
    "done": {"running"},  # by `retry_task`
    "cancelled": {"running"},  # by `retry_task`, or by `open_task` after an expiry
}


def move(call: Call, record: events.TaskRecord, state: events.TaskState) -> None:
    assert state in _MOVES[record.state], f"a task cannot move from {record.state} to {state}"
    call.emit(replace(record, state=state, has_expired=False))


def task_name(call: Call, field: str, given: str) -> str:
    if "/" in inputs.optional_name(call, field, given):
        raise Invalid(f"{field} may not contain a slash, which separates a child task from its parent: {quoted(given)}")
    return given or made_up_name(call, "task")


def made_up_name(call: Call, prefix: str) -> str:
    """The core has no randomness, so a unique name is hashed from the time and the revision."""
    return f"{prefix}-{xxh3_64_hexdigest(f'{call.space.wall} {call.world.revision}'.encode())}"


def find_profile(call: Call, name: str) -> Profile:
    if profile := call.space.settings.profile(name):
        return profile
    known = sorted({*BUILT_IN_PROFILES, *call.space.settings.profiles})
    raise Refuse(common.REASON_NOT_FOUND, f"there is no profile {quoted(name)}; the config has {known}")


def new_record(
    call: Call,
    task_id: str,
    profile_name: str,
    profile: Profile | None,
    limits: Sequence[int | None],
    seconds: float | None,
    labels: dict[str, str],
) -> events.TaskRecord:
    """Takes the profile's limit wherever none is given. Limits are copied, so a reload changes no open task."""
    if profile:
        defaults = (profile.max_tokens, profile.max_cost_micros, profile.max_turns, profile.max_tool_calls)
        limits = [default if given is None else given for given, default in zip(limits, defaults, strict=True)]
        seconds = profile.max_time if seconds is None else seconds
    return events.TaskRecord(
        id=task_id,
        number=0,
        profile=profile_name,
        opener="",
        labels=labels,
        limits=tuple(limits),
        max_seconds=seconds,
        max_depth=profile.max_depth if profile else None,
        max_descendants=profile.max_descendants if profile else None,
        silence=profile.silence if profile else None,
        idle=None if "/" in task_id else call.limits.idle_task,
        opened_at=call.space.wall,
        started=call.world.now,
    )


def create(call: Call, record: events.TaskRecord) -> Task:
    call.emit(replace(record, number=call.next_number()))
    task = call.world.tasks[record.id]
    trace.note(call, task, "opened", f"opened with profile {quoted(record.profile)}", record.opener)
    return task


def end(
    call: Call, task: Task, state: Literal["done", "cancelled"], note: str, agent: str = "", exports: bytes = b""
) -> None:
    for descendant in reversed(task.tree()[1:]):
        if not descendant.ended:
            _end_one(call, descendant, "cancelled", f"its ancestor {quoted(task.id)} is {state}", "", b"")
    _end_one(call, task, state, note, agent, exports)


def _end_one(call: Call, task: Task, state: events.TaskState, note: str, agent: str, exports: bytes) -> None:
    for key in list(task.leases):
        call.emit(events.LeaseEnded(task.id, key))
    for hold in [hold for hold in task.holds.values() if hold.state == "held"]:
        call.emit(replace(hold, state="released"))
    if task.steps and state == "done":
        results.leave_stage(call, task, *results.with_finished_work(call, task))
    elif task.steps:
        # The results stay out of the payload. A retry from this stage needs it unchanged, and any other merges them.
        branches = list(task.steps.values())
        call.emit(events.StepsCleared(task.id))
        for branch in branches if any(it.result for it in branches) else ():
            call.emit(replace(branch, state="done", due=0.0, run_due=0.0))
    close_escalation(call, task, f"the task was {'finished' if state == 'done' else state}")
    trace.note(call, task, state, note or state, agent)
    move(call, replace(task.record, note=note[: trace.TEXT_LENGTH], ended_at=call.space.wall, exports=exports), state)


def close_escalation(call: Call, task: Task, outcome: str) -> None:
    if escalation := call.world.escalations.get(task.id):
        end_allowance(call, escalation)
        call.emit(events.EscalationEnded(task.id))
        call.emit(events.Decided(escalation.id, task.id, outcome[: trace.TEXT_LENGTH], _DECISIONS_KEPT))


def end_allowance(call: Call, escalation: events.Escalation) -> None:
    allowance = call.world.tasks.get(escalation.allowance_task)
    if allowance and not allowance.ended:
        end(call, allowance, "done", "")
