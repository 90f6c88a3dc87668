"""Suspending a task stops its work with nothing lost, and hands the evidence to the escalation chain's first link."""

from msgspec.structs import replace

from outrider.v1.common_pb2 import REASON_APPROVAL, Refusal
from outrider_core.rules.budgets import remaining
from outrider_core.rules.shared import Call, quoted, reason_name, stops, trace
from outrider_core.rules.tasks import lifecycle
from outrider_core.settings import Link
from outrider_core.state.events import Active, Escalation, TaskRecord
from outrider_core.state.world import Task

# Marks an arbiter's allowance task, and names the task that it is deciding on.
ARBITER_LABEL = "outrider.arbiter_for"


def suspend(call: Call, task: Task, cause: Refusal) -> None:
    if task.record.state != "running":
        return
    note = cause.message[: trace.TEXT_LENGTH]
    lifecycle.move(call, replace(task.record, note=note, suspended_since=call.world.now), "suspended")
    number = call.next_number()
    trace.note(call, task, "suspended", note, reason=reason_name(cause.reason), escalation=number)
    for step in [task.steps[step_id] for step_id in task.active_steps]:
        if step.state in ("queued", "backoff"):
            call.emit(replace(step, state="parked", due=0.0))
    evidence = _as_seen_from(call, task, cause).SerializeToString()
    hand_to_link(call, task, Escalation(task.id, number, evidence, call.space.wall), 0)


def ask(call: Call, task: Task, question: str, choices: tuple[str, ...], deadline: float | None) -> None:
    """An approval goes straight to a person, by the chain's first webhook."""
    now, number = call.world.now, call.next_number()
    lifecycle.move(call, replace(task.record, note=question[: trace.TEXT_LENGTH], suspended_since=now), "suspended")
    trace.note(call, task, "approval", question, escalation=number, choices=choices)
    link = next((index for index, it in enumerate(call.space.settings.escalation.chain) if it.webhook), None)
    cause = Refusal(reason=REASON_APPROVAL, message=question).SerializeToString()
    asked = Escalation(task.id, number, cause, call.space.wall, link or 0, choices=choices)
    call.emit(replace(asked, due=now + deadline if deadline else 0.0, unannounced=link is not None))


def _as_seen_from(call: Call, task: Task, cause: Refusal) -> Refusal:
    """When a descendant's message trips this task's limit, its agents are named by path, so guidance finds them."""
    if not call.task_id.startswith(f"{task.id}/"):
        return cause
    seen = Refusal()
    seen.CopyFrom(cause)
    for place, name in enumerate(cause.evidence.agents):
        home, agent = call.task().find_agent(name, call.agent)
        seen.evidence.agents[place] = f"{home.id}/{agent}".removeprefix(f"{task.id}/")
    return seen


def stop(call: Call, task: Task, cause: Refusal) -> None:
    """Counts a stop and suspends the task, for a cause that is not one agent's call, such as a timer."""
    stops.tally(call, task, cause, "")
    suspend(call, task, cause)


def set_running(call: Call, task: Task, record: TaskRecord) -> None:
    """Resumes the task. Each clock in its tree goes on from where it stopped, even if suspensions overlapped."""
    now = call.world.now
    used = {member: remaining.elapsed(call, member) for member in task.tree() if not member.ended}
    lifecycle.move(call, replace(record, note=""), "running")
    for member, seconds in used.items():
        stopped = (above.record.suspended_since for above in member.lineage() if above.record.state == "suspended")
        call.emit(Active(member.id, now))
        call.emit(replace(member.record, started=min(stopped, default=now) - seconds, awaiting_since=None))


def link_at(call: Call, task: Task, index: int) -> Link | None:
    # An arbiter is never asked about its own allowance, which would make another allowance.
    chain = () if ARBITER_LABEL in task.record.labels else call.space.settings.escalation.chain
    return chain[index] if index < len(chain) else None


def hand_to_link(call: Call, task: Task, escalation: Escalation, index: int) -> None:
    """Gives the escalation to a link. Past the chain's end it waits for a person, under any deadline still ahead."""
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
