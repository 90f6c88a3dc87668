"""A stop is a rule objecting to a call. It is enforced or, in shadow mode, only reported. The task counts both."""

from outrider.v1.common_pb2 import Evidence, Excerpt, Limit, Refusal, Wait
from outrider_core.rules.shared import trace
from outrider_core.rules.shared.call import Call
from outrider_core.rules.shared.outcomes import Refuse, reason_name
from outrider_core.state.events import Tally
from outrider_core.state.world import Task

# A caller that keeps trying is counted each time, but fills the trace only this often.
NOTES_FOR_EACH_RULE = 10


def in_shadow(call: Call, task: Task | None, reason: int) -> bool:
    return is_only_watched(call, task) or reason_name(reason) in call.space.settings.shadow


def is_only_watched(call: Call, task: Task | None) -> bool:
    """Whether all of the task's own rules are in shadow mode."""
    mode = (task and call.profile(task).mode) or call.space.settings.mode
    return mode == "shadow" or call.only_watches or bool(task and task.record.shadow)


def enforce(call: Call, task: Task, refuse: Refuse, shadowed: list[Refusal], owner: Task | None = None) -> None:
    """Stops the call and counts that, unless the rule is in shadow mode: then it is added to `shadowed`.

    An ancestor's limit names that ancestor as `owner`, whose mode then decides.
    """
    if not in_shadow(call, owner or task, refuse.refusal.reason):
        tally(call, task, refuse.refusal, call.agent)
        raise refuse
    shadowed.append(refuse.refusal)


def record_shadowed(call: Call, task: Task, shadowed: list[Refusal]) -> None:
    for refusal in shadowed:
        tally(call, task, refusal, call.agent, shadow=True)


def tally(call: Call, task: Task, refusal: Refusal, agent: str, shadow: bool = False, **details: object) -> None:
    old = task.tallies.get((refusal.reason, shadow))
    count, message = (old.count + 1, old.message) if old else (1, refusal.message)
    call.emit(Tally(task.id, refusal.reason, shadow, count, message))
    if count <= NOTES_FOR_EACH_RULE:
        trace.note(
            call, task, "would_stop" if shadow else "stop", refusal.message, agent, **_grounds(task, refusal), **details
        )


def _grounds(task: Task, refusal: Refusal) -> dict[str, object]:
    seen = refusal.evidence
    grounds: dict[str, object] = {"reason": reason_name(refusal.reason), "evidence": list(map(_as_dict, seen.excerpts))}
    grounds |= {name: figure for name in ("count", "period", "similarity") if (figure := getattr(seen, name))}
    if seen.count:
        grounds["entries"] = _entries_behind(task, seen)
    if refusal.HasField("limit"):
        grounds["limit"] = _as_dict(refusal.limit)
    if refusal.cycle:
        grounds["cycle"] = list(map(_as_dict, refusal.cycle))
    return grounds


def _entries_behind(task: Task, loop: Evidence) -> list[int]:
    """The trace entries of a loop's messages. Each message that the detectors saw has one, in the same order."""
    ages = (task.conversation.length - excerpt.index for excerpt in loop.excerpts)
    return [task.chatter[-age].sequence for age in ages if 0 < age <= len(task.chatter)]


def _as_dict(facts: Excerpt | Limit | Wait) -> dict[str, object]:
    return {field.name: getattr(facts, field.name) for field in facts.DESCRIPTOR.fields}
