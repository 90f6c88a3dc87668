"""Tripping the breaker: a task is suspended with nothing lost, and its evidence starts down the chain."""

from msgspec.structs import replace

from outrider.v1.common_pb2 import Refusal
from outrider_core.rules.messaging import addressing
from outrider_core.rules.shared import stops, trace
from outrider_core.rules.shared.call import Call
from outrider_core.rules.shared.outcomes import quoted, reason_name
from outrider_core.rules.tasks import lifecycle, status
from outrider_core.settings import Link
from outrider_core.state.events import Active, Escalation, TaskRecord
from outrider_core.state.world import Task

# Marks an arbiter's allowance task, and names the task that it is deciding on.
ARBITER_LABEL = "outrider.arbiter_for"


def suspend(call: Call, task: Task, cause: Refusal) -> None:
    if task.record.state != "running":
        return
    note = cause.message[: trace.TEXT_LENGTH]
    call.emit(replace(task.record, state="suspended", note=note, suspended_since=call.world.now))
    trace.note(call, task, "suspended", note, reason=reason_name(cause.reason))
    for step in [task.steps[step_id] for step_id in task.active_steps]:
        if step.state in ("queued", "backoff"):
            call.emit(replace(step, state="parked", due=0.0))
    evidence = _as_seen_from(call, task, cause).SerializeToString()
    hand_to_link(call, task, Escalation(task.id, call.next_number(), evidence, call.wall), 0)


def _as_seen_from(call: Call, task: Task, cause: Refusal) -> Refusal:
    """When a descendant's message trips this task's limit, its agents are named by path, so guidance finds them."""
    if not call.task_id.startswith(f"{task.id}/"):
        return cause
    seen = Refusal()
    seen.CopyFrom(cause)
    for place, name in enumerate(cause.evidence.agents):
        home, agent = addressing.awaited(call, call.task(), name)
        seen.evidence.agents[place] = f"{home.id}/{agent}".removeprefix(f"{task.id}/")
    return seen


def stop(call: Call, task: Task, cause: Refusal) -> None:
    """Suspends a task for something that no caller asked for."""
    stops.tally(call, task, cause, "")
    suspend(call, task, cause)


def set_running(call: Call, task: Task, record: TaskRecord) -> None:
    """Its tree's clocks go on from where they stopped, however the suspensions overlapped."""
    now = call.world.now
    used = {member: status.elapsed(call, member) for member in task.tree() if not member.ended}
    call.emit(replace(record, state="running", note=""))
    for member, seconds in used.items():
        stopped = (above.record.suspended_since for above in member.lineage() if above.record.state == "suspended")
        call.emit(Active(member.id, now))
        call.emit(replace(member.record, started=min(stopped, default=now) - seconds))


def link_at(call: Call, task: Task, index: int) -> Link | None:
    # An arbiter is never asked about its own allowance, which would make another allowance.
    chain = () if ARBITER_LABEL in task.record.labels else call.settings.escalation.chain
    return chain[index] if index < len(chain) else None


def hand_to_link(call: Call, task: Task, escalation: Escalation, index: int) -> None:
    """Past the end of the chain it is listed for a person, until the last link's deadline if that is yet to come."""
    lifecycle.end_allowance(call, escalation)
    due = escalation.due if escalation.due > call.world.now else 0.0
    escalation = replace(escalation, link=index, arbiter="", allowance_task="", due=due, unannounced=False)
    if link := link_at(call, task, index):
        escalation = replace(escalation, due=call.world.now + link.timeout, unannounced=bool(link.webhook))
        if link.arbiter:
            escalation = replace(escalation, arbiter=link.arbiter, allowance_task=_open_allowance(call, task, link))
        who = f"arbiter {quoted(link.arbiter)}" if link.arbiter else "a person"
        trace.note(call, task, "escalated", f"handed to {who} for {link.timeout:g} s", link=index)
    call.emit(escalation)


def _open_allowance(call: Call, task: Task, link: Link) -> str:
    allowance = link.allowance
    limits = (allowance.tokens, allowance.cost_micros or None, allowance.turns, allowance.tool_calls)
    name = lifecycle.made_up_name(call, "arbiter")
    profile = lifecycle.find_profile(call, "default")
    record = lifecycle.new_record(call, name, "default", profile, limits, None, {ARBITER_LABEL: task.id})
    return lifecycle.create(call, replace(record, max_seconds=None, silence=None)).id
