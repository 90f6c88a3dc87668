"""Timers that suspend a task which runs too long or falls silent, and cancel one that has been left idle."""

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as pb
from outrider_core.rules.budgets import remaining
from outrider_core.rules.shared import Call, inputs, quoted, stops, trace
from outrider_core.rules.tasks import lifecycle, suspension
from outrider_core.state.events import Active
from outrider_core.state.world import Task

# Activity is recorded this far ahead, so a busy task journals it ten times a second and not on every call.
GRAIN_SECONDS = 0.1
AGENTS_NAMED = 256


def heartbeat(call: Call, request: pb.HeartbeatRequest, response: pb.HeartbeatResponse) -> None:
    quiet = inputs.seconds("quiet_for_seconds", request.quiet_for_seconds)
    task = call.running_task() if request.starts_work else call.unended_task()
    if request.starts_work:
        call.require_unpaused()
    call.emit(Active(task.id, call.world.now + quiet))
    if task.halted_by():
        return
    remaining.restart_clocks(call, task)
    for member in task.lineage() if request.awaits_person else ():
        call.emit(replace(member.record, awaiting_since=call.world.now))


def note_activity(call: Call, task: Task) -> None:
    """If the task has just ended, the activity counts for its nearest ancestor that has not."""
    living = next((member for member in task.lineage() if not member.ended), None)
    if living and call.world.now > living.active_until:
        call.emit(Active(living.id, call.world.now + GRAIN_SECONDS))


def note_unpaused(call: Call, agent: str) -> None:
    """Restarts the `silence` timer of each task that the unpaused agent works in."""
    for task in call.world.tasks.values():
        if not task.ended and agent in agents_of(task):
            note_activity(call, task)


def time_is_up(call: Call, task_id: str, _: str) -> None:
    task = call.world.tasks[task_id]
    limit = task.record.max_seconds or 0.0
    if not task.halted_by():
        message = f"task {quoted(task_id)} has run for its max_time of {limit:g} s; resume it with more seconds"
        _stop(call, task, common.REASON_TIME_LIMIT, message, common.Limit(name="max_time", value=limit, task=task_id))


def has_been_quiet(call: Call, task_id: str, timer: str) -> None:
    task = call.world.tasks[task_id]
    record, now = task.record, call.world.now
    if _waits_as_planned(call, task) or (timer != "idle" and _is_excused(call, task)):
        call.emit(Active(task_id, now))
    elif timer == "idle":
        _expire(call, task)
    else:
        silence = record.silence or 0.0
        message = f"nothing has happened in task {quoted(task_id)} for {silence:g} s; a quiet worker sends heartbeats"
        _stop(call, task, common.REASON_SILENCE, message, common.Limit(name="silence", value=silence, task=task_id))


def _expire(call: Call, root: Task) -> None:
    """Cancels an idle tree. Only its running tasks may be revived, since reviving a suspended one would undo a stop."""
    running = [task for task in root.tree() if not task.halted_by()]
    lifecycle.end(call, root, "cancelled", f"expired after {root.record.idle:g} s without activity (limits.idle_task)")
    for task in running:
        call.emit(replace(task.record, has_expired=True))


def revive(call: Call, root: Task) -> None:
    """Undoes an expiry. A workflow's steps are gone, so it needs `retry_task`."""
    if root.parent or not root.record.has_expired or root.run or root.record.purged:
        return
    call.require_room(0)
    trace.note(call, root, "revived", "runs again after its expiry", call.agent)
    for task in root.tree():
        if task.record.has_expired:
            lifecycle.move(call, replace(task.record, note="", ended_at=0.0), "running")
            call.emit(Active(task.id, call.world.now))


def _waits_as_planned(call: Call, task: Task) -> bool:
    escalation = call.world.escalations.get(task.id)
    return bool((task.run and task.run.due) or (escalation and escalation.choices))


def _is_excused(call: Call, task: Task) -> bool:
    """Silence is expected while a task waits for a person or a worker, or one of its agents is paused."""
    paused = call.world.pauses.keys()
    return (
        task.halted_by() is not None
        or task.record.awaiting_since is not None
        or call.label_pause(task) is not None
        or any(
            member.active_steps or member.record.state == "suspended" or (paused and paused & agents_of(member))
            for member in task.tree()
        )
    )


def agents_of(task: Task) -> set[str]:
    """The agents that have called since the sidecar started, have spent, or have been written to."""
    return {*task.presence.by_agent, *task.mailboxes, *(agent for agent, _, _ in task.budget.lines())} - {""}


def _stop(call: Call, task: Task, reason: common.Reason.ValueType, message: str, limit: common.Limit) -> None:
    cause = common.Refusal(reason=reason, message=message, limit=limit)
    cause.evidence.agents.extend(sorted(agents_of(task))[:AGENTS_NAMED])
    if not stops.in_shadow(call, task, reason):
        suspension.stop(call, task, cause)
    elif (reason, True) not in task.tallies:
        stops.tally(call, task, cause, "", shadow=True)
