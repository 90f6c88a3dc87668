"""A task's trace and its tally of stops."""

import heapq
from operator import attrgetter

import msgspec

from outrider.v1 import tasks_pb2 as pb
from outrider.v1.common_pb2 import Evidence, Excerpt, Limit, Refusal, Wait
from outrider_core.rules.call import Call, page, weighed
from outrider_core.rules.outcomes import Refuse, reason_name
from outrider_core.state.appliers.tasks import CHATTER
from outrider_core.state.events import Note, Tally
from outrider_core.state.world import Task

KEPT = 5_000
CHATTER_KEPT_WHEN_CROWDED = 50
TEXT_LENGTH = 500
# A caller that keeps trying is counted each time, but fills the trace only this often.
NOTES_FOR_EACH_RULE = 10

_encode = msgspec.json.Encoder().encode


def note(call: Call, task: Task, kind: str, text: str, agent: str = "", **details: object) -> None:
    keep = CHATTER_KEPT_WHEN_CROWDED if kind in CHATTER and call.is_crowded() else KEPT
    call.emit(Note(task.id, task.last_note + 1, call.wall, kind, agent, text[:TEXT_LENGTH], _encode(details), keep))


def tally(call: Call, task: Task, refusal: Refusal, agent: str, shadow: bool = False) -> None:
    old = task.tallies.get((refusal.reason, shadow))
    count, message = (old.count + 1, old.message) if old else (1, refusal.message)
    call.emit(Tally(task.id, refusal.reason, shadow, count, message))
    if count <= NOTES_FOR_EACH_RULE:
        note(call, task, "would_stop" if shadow else "stop", refusal.message, agent, **_grounds(task, refusal))


def _grounds(task: Task, refusal: Refusal) -> dict[str, object]:
    seen = refusal.evidence
    grounds: dict[str, object] = {"reason": reason_name(refusal.reason), "evidence": list(map(_plain, seen.excerpts))}
    grounds |= {name: figure for name in ("count", "period", "similarity") if (figure := getattr(seen, name))}
    if seen.count:
        grounds["entries"] = _entries_behind(task, seen)
    if refusal.HasField("limit"):
        grounds["limit"] = _plain(refusal.limit)
    if refusal.cycle:
        grounds["cycle"] = list(map(_plain, refusal.cycle))
    return grounds


def _entries_behind(task: Task, loop: Evidence) -> list[int]:
    """The sequences of a loop's messages. Each message that the detectors took in has one entry, in the same order."""
    ages = (task.conversation.length - excerpt.index for excerpt in loop.excerpts)
    return [task.chatter[-age].sequence for age in ages if 0 < age <= len(task.chatter)]


def _plain(facts: Excerpt | Limit | Wait) -> dict[str, object]:
    return {field.name: getattr(facts, field.name) for field in facts.DESCRIPTOR.fields}


def in_shadow(call: Call, task: Task, reason: int) -> bool:
    settings = call.settings
    return (call.profile(task).mode or settings.mode) == "shadow" or reason_name(reason) in settings.shadow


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


def get_trace(call: Call, request: pb.GetTraceRequest, response: pb.GetTraceResponse) -> None:
    task = call.task()
    after, before = request.after_sequence, request.before_sequence or task.last_note + 1
    kinds, backwards = set(request.kinds), request.newest_first
    rings = [task.notes] if kinds and kinds.isdisjoint(CHATTER) else [task.notes, task.chatter]
    in_order = [reversed(ring) if backwards else iter(ring) for ring in rings]
    wanted = (
        (it for it in ring if after < it.sequence < before and (not kinds or it.kind in kinds)) for ring in in_order
    )
    merged = heapq.merge(*wanted, key=attrgetter("sequence"), reverse=backwards)
    notes, response.more = page(weighed(merged), request.page_size)
    response.total = task.last_note
    response.dropped = task.last_note - len(task.notes) - len(task.chatter)
    for entry in notes:
        response.entries.add(
            sequence=entry.sequence,
            at=entry.at,
            kind=entry.kind,
            agent=entry.agent,
            text=entry.text,
            details_json=entry.details.decode(),
        )
