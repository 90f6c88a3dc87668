"""Tasks that run too long, fall silent, or are forgotten."""

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as pb
from outrider_core.rules import inputs, lifecycle, suspension, trace
from outrider_core.rules.call import Call
from outrider_core.rules.outcomes import quoted
from outrider_core.state.events import Active
from outrider_core.state.world import Task

# Activity is recorded this far ahead, so a busy task journals it ten times a second and not on every call.
GRAIN_SECONDS = 0.1


def heartbeat(call: Call, request: pb.HeartbeatRequest, response: pb.HeartbeatResponse) -> None:
    quiet = inputs.seconds("quiet_seconds", request.quiet_seconds)
    call.emit(Active(call.unended_task().id, call.world.now + quiet))


def note_activity(call: Call, task: Task) -> None:
    if call.world.now > task.active_until and not task.ended:
        call.emit(Active(task.id, call.world.now + GRAIN_SECONDS))


def time_is_up(call: Call, task_id: str, _: str) -> None:
    task = call.world.tasks[task_id]
    limit = task.record.max_seconds or 0.0
    if not task.halted_by():
        message = f"task {quoted(task_id)} has run for its max_time of {limit:g} s; resume it with more seconds"
        _stop(call, task, common.REASON_TIME_LIMIT, message, common.Limit(name="max_time", value=limit, task=task_id))


def has_been_quiet(call: Call, task_id: str, _: str) -> None:
    task = call.world.tasks[task_id]
    record, now = task.record, call.world.now
    if record.idle and now >= task.active_until + record.idle:
        lifecycle.end(call, task, "cancelled", f"expired after {record.idle:g} s without activity (limits.idle_task)")
    elif _is_excused(call, task):
        call.emit(Active(task_id, now))
    else:
        silence = record.silence or 0.0
        message = f"nothing has happened in task {quoted(task_id)} for {silence:g} s; a quiet worker sends heartbeats"
        _stop(call, task, common.REASON_SILENCE, message, common.Limit(name="silence", value=silence, task=task_id))


def _is_excused(call: Call, task: Task) -> bool:
    """It waits for a person or a worker, or one of its agents is paused."""
    paused = call.world.pauses.keys()
    return task.halted_by() is not None or any(
        member.active_steps or member.record.state == "suspended" or not paused.isdisjoint(member.presence.by_agent)
        for member in task.tree()
    )


def _stop(call: Call, task: Task, reason: common.Reason.ValueType, message: str, limit: common.Limit) -> None:
    cause = common.Refusal(reason=reason, message=message, limit=limit)
    cause.evidence.agents.extend(sorted({agent for agent, _, _ in task.budget.lines() if agent}))
    if not trace.in_shadow(call, task, reason):
        suspension.stop(call, task, cause)
    elif (reason, True) not in task.tallies:
        trace.tally(call, task, cause, "", shadow=True)
