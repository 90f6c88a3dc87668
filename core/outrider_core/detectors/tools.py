"""Observes and judges tool calls and their results."""

from msgspec.structs import replace

from outrider_core.detectors import circling, cycle, markers, near_repeat, polling, repeat
from outrider_core.detectors.outcomes import outcome_of
from outrider_core.detectors.reading import (
    CALL_NOISE,
    DRAWN_NOISE,
    LEXICON,
    PAGING,
    RESULT_NOISE,
    digest,
    excerpt_of,
    intent,
    read,
    shape_of,
)
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion, gravest
from outrider_core.detectors.types import Utterance
from outrider_core.native.wording import Cue
from outrider_core.state.observation import Observation, Outcome, short_name
from outrider_core.state.track import Track

_PAUSE, _DRAW = int(Cue.PAUSE), int(Cue.DRAW)
_NOTHING = ("not_found", "exhausted")


def judge_call(
    track: Track, index: int, utterance: Utterance, settings: LoopSettings
) -> tuple[Suspicion | None, Observation]:
    agent, tool = short_name(utterance.sender), short_name(utterance.recipient)
    wording = read(markers.without_turn_numbers(utterance.text), CALL_NOISE)
    shape = shape_of(wording, utterance.text)
    scope = f"call\0{agent}\0{tool}"
    act = digest(scope, wording.text)
    gist = digest(scope, shape.bare.to_bytes(8))
    previous = track.latest.get(act)
    cues = intent(tool, wording)
    pause = bool(cues & _PAUSE)
    seen = Observation(
        "tool_call",
        index,
        agent,
        tool,
        excerpt_of(utterance.text),
        act,
        act,
        shape,
        since=utterance.at,
        progress=previous is None and gist not in track.latest and not pause,
        polling=utterance.polling or utterance.recipient in settings.polling_tools,
        pause=pause,
        draws=bool(cues & _DRAW),
        call_id=_call_id(utterance),
        unpaged=digest(scope, LEXICON.read(wording.text, PAGING).text) if wording.cues & PAGING else act,
        gist=gist,
    )
    if previous is None:
        return None, seen

    unbroken = repeat.is_unbroken(track, previous)
    if unbroken:
        seen = replace(seen, since=previous.since)
    if polling.is_waiting(track, seen, previous):
        return polling.overdue(seen, utterance.at, settings), seen
    if unbroken:
        seen = replace(seen, count=previous.count + 1)
    laps, lap_start = cycle.laps(track, act)
    suspicions = (
        Suspicion("cycle", laps, settings.repeats, lap_start),
        Suspicion("repeat", seen.count, settings.repeats),
    )
    return gravest(suspicions), seen


def judge_result(
    track: Track, index: int, utterance: Utterance, settings: LoopSettings
) -> tuple[Suspicion | None, Observation]:
    tool, agent = short_name(utterance.sender), short_name(utterance.recipient)
    call, certain = _pair(track, tool, _call_id(utterance))
    text = markers.without_turn_numbers(utterance.text)
    if call is not None and not call.draws and len(text) <= markers.LONGEST_RECEIPT:
        text = markers.without_issued_id(text, tool, call.excerpt)
    wording = read(text, RESULT_NOISE)
    excerpt = excerpt_of(utterance.text)
    outcome = outcome_of(wording, utterance.failed)
    if call is not None and call.draws and outcome == "ok":
        wording = read(text, DRAWN_NOISE)
    gist = digest(f"result\0{tool}", wording.text)
    if call is None:
        return _judge_unasked(
            track, Observation("tool_result", index, tool, agent, excerpt, gist, gist, gist=gist), settings
        )

    topic = call.act ^ gist
    varied = near_repeat.varied(track, call, gist, outcome, settings) if certain else None
    unchanged = topic in track.latest and (before := repeat.last_result(track, call.act)) and before.gist == gist
    continues = unchanged and track.progress_at < call.index
    counts_on = varied is not None and not polling.is_waiting(track, call, varied)
    last = repeat.last_result(track) if outcome in _NOTHING else None
    seen = Observation(
        "tool_result",
        index,
        tool,
        agent,
        excerpt,
        call.act,
        topic,
        # Calls that work are compared with the first of their run, so that small steps add up to a real change.
        varied.shape if varied is not None and outcome == "ok" else call.shape,
        count=call.count if continues else 1,
        near_count=varied.near_count + 1 if varied is not None and counts_on else 1,
        streak=(outcome in _NOTHING) + (last.streak if last else 0),
        since=call.since if continues else utterance.at,
        progress=varied is None and _is_progress(track, call, topic, gist, outcome, certain, settings),
        unpaged=call.unpaged,
        answers=call.index,
        gist=gist,
        outcome=outcome,
    )
    suspicions = []
    # Finding nothing is weaker evidence than failing, so it gets one more try.
    limit = settings.near_repeats + (outcome in _NOTHING)
    if seen.near_count > seen.count:
        suspicions.append(Suspicion("near_repeat", seen.near_count, limit))
    if (
        certain
        and (gist in track.latest or outcome == "not_found")
        and call.shape
        and circling.could_be(call.shape, wording, outcome)
    ):
        tries = circling.tries(track, call, gist, outcome)
        if len(tries) >= seen.count and not polling.is_waiting(track, call, tries[0]):
            suspicions.append(Suspicion("near_repeat", len(tries) + 1, limit, tries[0].answers, stalled=True))
    if seen.streak and seen.streak % (settings.near_repeats + 1) == 0 and call.progress:
        suspicions.append(Suspicion("near_repeat", seen.streak, None))
    return gravest(suspicions) if suspicions else None, seen


def _judge_unasked(track: Track, seen: Observation, settings: LoopSettings) -> tuple[Suspicion | None, Observation]:
    """A result without a call, as from a tool that takes its orders in chat."""
    old = track.latest.get(seen.gist)
    if old is None:
        return None, replace(seen, progress=True)
    if old != repeat.last_result(track) or not near_repeat.same_answer(track, old, seen.recipient):
        return None, seen
    seen = replace(seen, near_count=old.near_count + 1)
    return gravest([Suspicion("near_repeat", seen.near_count, settings.near_repeats)]), seen


def _call_id(utterance: Utterance) -> int:
    return digest(utterance.call_id, b"") if utterance.call_id else 0


def _pair(track: Track, tool: str, call_id: int) -> tuple[Observation | None, bool]:
    """The call that a result answers, and whether it could answer no other."""
    if call_id:
        for call in reversed(track.pending):
            if call.call_id == call_id:
                return call, True
    candidates = [call for call in track.pending if call.recipient == tool and not (call_id and call.call_id)]
    if not candidates:
        return None, False
    # Parallel calls may come back in any order, the last of them included.
    return candidates[0], len(candidates) == 1 and not _overlapped(track, candidates[0])


def _overlapped(track: Track, call: Observation) -> bool:
    for seen in reversed(track.view):
        if seen.index <= call.index:
            return False
        if seen.kind == "tool_result" and seen.sender == call.recipient:
            return True
    return False


def _is_progress(
    track: Track, call: Observation, topic: int, gist: int, outcome: Outcome, certain: bool, settings: LoopSettings
) -> bool:
    if topic in track.latest or outcome == "throttled":
        return False
    if call.progress and (outcome != "failed" or not certain or near_repeat.is_next_item(track, call, gist, settings)):
        return True
    is_changed_answer = not call.progress and repeat.last_result(track, call.act) is not None
    return is_changed_answer or (gist not in track.latest and not call.pause and outcome != "failed")
