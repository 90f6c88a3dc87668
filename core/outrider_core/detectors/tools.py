"""Judges whether a tool call, and then its result, is progress."""

import re
from itertools import islice, takewhile

from msgspec.structs import replace

from outrider_core.detectors import features, likeness
from outrider_core.detectors.features import CALL_NOISE, PAGING, RESULT_NOISE, digest, read
from outrider_core.detectors.history import is_unbroken, is_waiting, last_result
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.thresholds import T
from outrider_core.detectors.types import Step, Utterance
from outrider_core.native.fingerprint import normalise
from outrider_core.native.lines import Lines, read_lines
from outrider_core.native.novelty import unheard
from outrider_core.native.wording import Cue, Wording
from outrider_core.state.conversation import Conversation
from outrider_core.state.observation import Observation, Outcome, Shape, short_name
from outrider_core.state.track import LONGEST_CYCLE, Track

_PAUSE, _DRAW, _RECEIPT = int(Cue.PAUSE), int(Cue.DRAW), int(Cue.RECEIPT)
_NUMBER = re.compile(r"(\d+)")
NOTHING = ("not_found", "exhausted")
_PROGRESS = ("a new call that worked", "the next item of a batch", "a new answer")


def judge_call(track: Track, index: int, utterance: Utterance, settings: LoopSettings) -> Step:
    agent, tool = short_name(utterance.sender), short_name(utterance.recipient)
    wording, excerpt = read(utterance.text, CALL_NOISE), features.excerpt_of(utterance.text)
    shape, scope = features.shape_of(wording, utterance.text), f"call\0{agent}\0{tool}"
    act, gist = digest(scope, wording.text), digest(scope, shape.bare.to_bytes(8))
    earlier = track.latest.get(act)
    if earlier is None and shape.figures and len(excerpt) == len(utterance.text):
        earlier = _same_but_for_noise(track, tool, excerpt)
        act = earlier.act if earlier else act
    cues = features.intent(tool, wording)
    pause = bool(cues & _PAUSE)
    why = "a repeat" if earlier or gist in track.latest else "a pause" if pause else "a new call"
    seen = Observation(
        "tool_call",
        index,
        agent,
        tool,
        excerpt,
        act,
        act,
        shape,
        since=utterance.at,
        progress=why == "a new call",
        polling=utterance.polling or utterance.recipient in settings.polling_tools,
        pause=pause,
        draws=bool(cues & _DRAW),
        call_id=_call_id(utterance),
        unpaged=digest(scope, features.LEXICON.read(wording.text, PAGING).text) if wording.cues & PAGING else act,
        gist=gist,
        at=utterance.at,
    )
    if earlier is None:
        return Step(seen, why)
    answer = last_result(track, act)
    is_slow = bool(
        answer
        and answer.outcome == "ok"
        and len(answer.excerpt) <= T.short_result
        and utterance.at - earlier.at >= T.waiting_seconds
    )
    waits = is_slow or is_waiting(track, seen, earlier)
    if is_unbroken(track, earlier) or (answer and answer.outcome == "failed" and _has_only_talked(track, answer)):
        seen = replace(seen, since=earlier.since, count=1 if waits else earlier.count + 1)
    return Step(replace(seen, doubtful=bool(answer and answer.doubtful)), why, earlier, 1.0, waits, utterance.at)


def _has_only_talked(track: Track, since: Observation) -> bool:
    """Has the agent only sent chat since then? That cannot have fixed a failure, but an agent that replied may have."""
    later = takewhile(lambda it: it.index > since.index, reversed(track.view))
    return all(it.kind == "chat" and it.sender == since.agent for it in later)


def _same_but_for_noise(track: Track, tool: str, text: str) -> Observation | None:
    """The tool's last call, if this one differs only in a jittered position, or in an id that the page renumbered."""
    if (result := last_result(track)) is None:
        return None
    words = _NUMBER.split(text)[::2]
    calls = (
        it for it in islice(reversed(track.view), LONGEST_CYCLE) if it.kind == "tool_call" and it.recipient == tool
    )
    alike = list(
        takewhile(lambda it: it.excerpt.startswith(words[0]) and _NUMBER.split(it.excerpt)[::2] == words, calls)
    )
    columns = zip(*(map(int, _NUMBER.findall(it)) for it in (text, *(it.excerpt for it in alike))), strict=True)
    moving = [(word, column) for word, column in zip(words, columns, strict=False) if min(column) != max(column)]
    if (
        moving
        and result.is_renumbered
        and result.act != alike[0].act
        and all(word[-1:].isalpha() for word, _ in moving)
    ):
        return alike[0]
    # A sweep moves one way, and a batch changes one number or changes them widely.
    is_near = len(moving) > 1 and all(max(it) - min(it) <= min(min(it) // 10, T.jitter) for _, it in moving)
    wavers = is_near and all(sorted(it) not in (list(it), list(it[::-1])) for _, it in moving)
    return alike[0] if wavers else None


def judge_result(track: Track, index: int, utterance: Utterance, settings: LoopSettings) -> Step:
    tool, agent, text = short_name(utterance.sender), short_name(utterance.recipient), utterance.text
    call, certain = _pair(track, tool, _call_id(utterance))
    wording, excerpt = read(text, RESULT_NOISE), features.excerpt_of(text)
    outcome = features.outcome_of(wording, utterance.failed)
    if call is not None and call.draws and outcome == "ok":
        wording = read(text, RESULT_NOISE & ~_RECEIPT)
    gist = digest(f"result\0{tool}", wording.text)
    if call is None:  # as from a tool that takes its orders in chat
        is_new, last = gist not in track.latest, last_result(track)
        seen = Observation("tool_result", index, tool, agent, excerpt, gist, gist, gist=gist, progress=is_new)
        if last and last.gist == gist and _was_asked_again(track, last):
            seen = replace(seen, near_count=last.near_count + 1)
        return Step(seen, "a new answer" if is_new else "a known answer")

    lines = read_lines(text.encode(errors="replace"), call.excerpt.encode(), track.known_lines)
    before = last_result(track, call.act) if call.count > 1 or not call.progress else None
    is_guessed = bool(before and before.gist != gist and not call.draws and _only_noise_changed(track, lines, before))
    gist = before.gist if before and is_guessed else gist
    topic = call.act ^ gist
    varied = _varied(track, call, gist, outcome, settings) if certain else None
    why = "a tweak that changed nothing" if varied else _why(track, call, topic, gist, outcome, certain, settings)
    continues = before is not None and before.gist == gist and track.progress_at < call.index
    last = last_result(track) if outcome in NOTHING else None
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
        near_count=varied.near_count + 1 if varied is not None and not is_waiting(track, call, varied) else 1,
        streak=(last.streak if last else 0) + (outcome in NOTHING),
        since=call.since if continues else utterance.at,
        progress=why in _PROGRESS,
        unpaged=call.unpaged,
        answers=call.index,
        gist=gist,
        outcome=outcome,
        skeleton=lines.skeleton,
        numbered=lines.numbered,
        line_tags=lines.tags,
        terms=wording.terms,
        stale=0 if lines.new else _stale(track, call, lines, outcome, why in _PROGRESS),
        doubtful=outcome == "ok" and (is_guessed or _only_confirms(wording, text, call)),
        at=call.at,
        is_renumbered=bool(before and before.gist == gist and lines.renumbered),
    )
    return Step(seen, why, call)


def _why(
    track: Track, call: Observation, topic: int, gist: int, outcome: Outcome, certain: bool, settings: LoopSettings
) -> str:
    if topic in track.latest or outcome == "throttled":
        return "the same answer"
    if call.progress and (outcome != "failed" or not certain):
        return "a new call that worked"
    old = track.latest.get(gist)
    if (
        call.progress
        and old
        and old.shape
        and call.shape
        and likeness.swaps_values(call.shape, old.shape)
        and _is_alike(call.shape, old.shape, settings)
    ):
        return "the next item of a batch"
    has_changed = not call.progress and last_result(track, call.act) is not None
    return "a new answer" if has_changed or (old is None and not call.pause and outcome != "failed") else "a failure"


def _was_asked_again(track: Track, answer: Observation) -> bool:
    """Has the agent's request since `answer` only reworded the one that got it?"""
    asked = [
        (it.index, it.shape) for it in track.view if it.kind == "chat" and it.sender == answer.recipient and it.shape
    ]
    before = [shape for index, shape in asked if index < answer.index]
    if not before or len(before) == len(asked):
        return False
    new, old = asked[-1][1], before[-1]
    return likeness.similarity(new, old) >= T.related + T.leniency and likeness.restates(new, old, leniently=True)


def _stale(track: Track, call: Observation, lines: Lines, outcome: Outcome, is_progress: bool) -> int:
    """How many results in a row have shown nothing new: pages already seen, or nothing found for a made-up word."""
    is_page = lines.count >= T.page_lines
    if (
        call.polling
        or call.pause
        or outcome == "throttled"
        or (is_page and lines.renumbered > T.noise_share * lines.count)
    ):
        return 0
    so_far = 0
    for old in reversed(track.view):
        if old.kind == "tool_result" or (old.progress and (old.kind == "board" or old.sender != call.sender)):
            so_far = old.stale
            break
    if is_page or (outcome != "ok" and _is_invented(track, call)):
        return so_far + (len(track.pending) == 1 or not so_far)  # calls that were made together count once
    return 0 if is_progress else so_far


def _only_confirms(result: Wording, text: str, call: Observation) -> bool:
    """Does the result only say that the call was carried out, as "Pressed Tab" does? A receipt says more."""
    if len(text) > T.short_result or len(result.text) < len(normalise(text)) or call.shape is None:
        return False
    name = features.name_of_tool(call.recipient).terms
    own, total = unheard(result.terms, (call.shape.terms, name))[0], len(result.terms) // 2
    echoes_the_verb = not unheard(name[:2], (result.terms,))[0]
    return echoes_the_verb or own <= 1 or own < min(T.few_words, total)


def _only_noise_changed(track: Track, lines: Lines, before: Observation) -> bool:
    """Is a result the last one to this call, but for values that are incidental?

    Those are ids in a few of its words, a number in a few lines of a page, and lines that always change: ones that
    other calls' results have had too, and never with the same value.
    """
    if lines.skeleton != before.skeleton or lines.count < T.few_words or lines.ids > T.noise_share * lines.words:
        return False
    if lines.count >= T.page_lines and lines.renumbered <= T.noise_share * lines.count:
        return True
    then, others = (
        dict(_pairs(before.numbered)),
        [dict(_pairs(it.numbered)) for it in track.view if it.numbered and it.act != before.act],
    )
    changed = (
        line
        for line, value in _pairs(lines.numbered)
        if (old := then.get(line, value)) != value and old[0] & value[0] & 1
    )
    counts = ([it[line] for it in others if line in it] for line in changed)
    return all(len(values) > max(len(others) // 2, 1) and len(set(values)) > 1 for values in counts)


def _pairs(numbered: bytes) -> list[tuple[bytes, bytes]]:
    return [(numbered[at : at + 2], numbered[at + 2 : at + 4]) for at in range(0, len(numbered), 4)]


def _is_invented(track: Track, call: Observation) -> bool:
    """Has the agent made up a word for this call? The items of a batch are numbers, or come from what it was given."""
    given = (it.terms or (it.shape.terms if it.shape else b"") for it in track.view if it.index != call.index)
    words, figures = unheard(call.shape.terms if call.shape else b"", given)
    return words > 0 and not figures


def _varied(track: Track, call: Observation, gist: int, outcome: Outcome, settings: LoopSettings) -> Observation | None:
    """The latest result since progress that came to nothing in the same way, if `call` only varies its call."""
    if call.shape is None:
        return None
    since = track.progress_at
    for unanswered in track.pending:
        # An earlier new call whose result was never reported may have been the fix.
        if unanswered.progress and since < unanswered.index < call.index:
            since = unanswered.index
    if outcome == "ok":
        old = last_result(track)
        if old is None or old.gist != gist or old.shape is None or old.index < since or old.act == call.act:
            return None
        added, dropped, _ = likeness.changes(call.shape, old.shape)
        rearranges = call.shape.length < T.long_text and not added and dropped <= 1
        rearranges &= call.shape.figures == old.shape.figures or call.shape.length != old.shape.length
        return old if rearranges and likeness.similarity(call.shape, old.shape) >= settings.text_similarity else None
    for old in reversed(track.view):
        if old.index < since:
            break
        if old.kind != "tool_result" or old.shape is None or old.sender != call.recipient or old.outcome != outcome:
            continue
        if old.gist != gist and (outcome == "failed" or old.act == call.act):
            continue
        if old.act == call.act or (old.unpaged == call.unpaged and outcome != "not_found"):
            return old
        # Leaving words out of a search that found nothing is the right thing to do.
        broadens = outcome != "failed" and call.shape.words < old.shape.words
        if _is_alike(call.shape, old.shape, settings) and not broadens and likeness.varies(call.shape, old.shape):
            return old
    return None


def _is_alike(call: Shape, other: Shape, settings: LoopSettings) -> bool:
    return likeness.similarity(call, other) >= settings.text_similarity - T.leniency


def _call_id(utterance: Utterance) -> int:
    return digest(utterance.call_id, b"") if utterance.call_id else 0


def awaited_tool(conversation: Conversation, result: Utterance) -> str | None:
    """The tool of the call that has this result's id, if that call has no result yet."""
    track, call_id = conversation.tracks.get(short_name(result.recipient)), _call_id(result)
    return (
        next((call.recipient for call in reversed(track.pending) if call.call_id == call_id), None) if track else None
    )


def _pair(track: Track, tool: str, call_id: int) -> tuple[Observation | None, bool]:
    """The call that a result answers, and whether it could answer no other."""
    if call_id:
        for call in reversed(track.pending):
            if call.call_id == call_id:
                return call, True
    candidates = [call for call in track.pending if call.recipient == tool and not (call_id and call.call_id)]
    if len(candidates) != 1:
        return candidates[0] if candidates else None, False
    # Parallel calls may come back in any order, the last of them included.
    last = last_result(track)
    return candidates[0], last is None or last.index < candidates[0].index or last.sender != tool
