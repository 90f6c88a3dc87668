"""Judges whether a message from one agent to another is progress."""

from operator import itemgetter

from msgspec.structs import replace

from outrider_core.detectors import features, likeness
from outrider_core.detectors.features import CHAT_NOISE, digest, read
from outrider_core.detectors.history import is_unbroken, is_waiting
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.thresholds import T
from outrider_core.detectors.types import Step, Utterance
from outrider_core.native.novelty import has_new_figure, unheard
from outrider_core.native.packing import unpack
from outrider_core.native.similarity import cosine
from outrider_core.native.wording import Cue, Wording, difference
from outrider_core.state.observation import Observation, Shape, short_name
from outrider_core.state.track import Track

_OBJECTION, _APPROVAL, _FAREWELL = map(int, (Cue.OBJECTION, Cue.APPROVAL, Cue.FAREWELL))
_COMPLAINT = Cue.OBJECTION | Cue.FAILURE
# The first wordy courtesy from each side has nothing to be compared with.
_UNPROVEN = 2


def judge_chat(track: Track, index: int, utterance: Utterance, settings: LoopSettings) -> Step:
    sender, recipient, text = short_name(utterance.sender), short_name(utterance.recipient), utterance.text
    wording = read(text, CHAT_NOISE)
    shape = features.shape_of(wording, text if "\n" in text else None)
    act = digest(f"chat\0{sender}\0{utterance.intended_for or recipient}", wording.text)
    is_thought = sender == recipient

    earlier, closeness = track.latest.get(act), 1.0
    vector = unpack(shape.vector)
    best = track.window.best(vector)[1]
    # The usual message is like none of its sender's own, and needs no closer look.
    scores = track.window.scores(vector) if best >= T.related or utterance.vector is not None else []
    if scores and not utterance.intended_for and (found := _restated(track, utterance, shape, scores, settings)):
        closest, closeness = found
        earlier = next(old for old in reversed(track.said) if old.topic == closest.topic)

    is_bare = _is_bare(wording) if wording.courtesies else not shape.length  # an emoji, or nothing at all
    objects = not (is_thought or is_bare or text.startswith('{"')) and _objects(track, recipient, wording)
    rejections = _rejections(track, recipient, shape, scores, settings) if objects else 0
    courteous = not is_thought and rejections < 2 and (is_bare or _is_wordy_courtesy(wording))
    courtesies = _courtesies(track, sender, recipient, wording, shape) if courteous else 0
    if earlier is not None:
        why = "a repeat"
    elif shape.bare and any(old.shape and old.shape.bare == shape.bare for old in track.said):
        why = "a draft that changed only in its comments"
    elif is_thought:
        why = "a thought"
    elif (is_bare and not track.owed) or courtesies > _UNPROVEN:  # a bare "OK" is news only as an answer
        why = "a courtesy"
    else:
        why = "a new message"
    progress = why == "a new message"
    if progress:
        is_familiar = (best >= T.related / 2 or utterance.broadcast) and not features.is_for_a_machine(text)
        novelty = _novelty(track, shape) if is_familiar else 1.0
    else:
        # Neither a thought nor a short verdict, like "Done.", shows whether an exchange has stalled.
        novelty = float(is_thought or (track.owed > 0 and shape.words < T.few_words))
    seen = Observation(
        "chat",
        index,
        sender,
        recipient,
        features.excerpt_of(text),
        act,
        act if earlier is None else earlier.topic,
        shape,
        streak=courtesies or rejections,
        since=utterance.at,
        progress=progress,
        broadcast=utterance.broadcast,
        polling=utterance.polling,
        courteous=courteous,
        objection=objects,
        news=progress and novelty == 1,
        novelty=novelty if track.owed <= 1 else 1.0,
        audience=tuple(map(short_name, utterance.audience)) if utterance.audience else (),
    )
    if earlier is None:
        return Step(seen, why)
    if is_waiting(track, seen, earlier):
        seen = replace(seen, since=earlier.since) if is_unbroken(track, earlier) else seen
        return Step(seen, why, earlier, closeness, True, utterance.at)
    # An answer is judged with its question: while new ones await a reply, the same reply is no repeat.
    if track.owed and not is_thought:
        return Step(seen, "an answer to a new question")
    if is_unbroken(track, earlier) and (is_thought or earlier.near_count < 2 or not _answer_changed(track, seen)):
        same = track.latest.get(act)
        count = same.count + 1 if same is not None and is_unbroken(track, same) else 1
        seen = replace(seen, count=count, near_count=earlier.near_count + 1)
    return Step(seen, why, earlier, closeness)


def _answer_changed(track: Track, seen: Observation) -> bool:
    """Did the last two askings of this question get different answers, even if both were familiar?"""
    answers: list[list[int]] = [[]]
    for old in reversed(track.view):
        if old.topic == seen.topic:
            if len(answers) == 2:
                return bool(answers[0] and answers[1]) and answers[0] != answers[1]
            answers.append([])
        elif old.sender == seen.recipient and not old.courteous:
            answers[-1].append(old.topic)
    return False


def _restated(
    track: Track, utterance: Utterance, shape: Shape, scores: list[float], settings: LoopSettings
) -> tuple[Observation, float] | None:
    """The earlier message to this recipient that the new one only restates, and their cosine.

    Only the closest is considered: a deliberate change to that one is new, whatever else it resembles.
    """
    recipient = short_name(utterance.recipient)
    # The latest wins among equals. In a batch it is to the same recipient, which spares a look at the others.
    closest = track.said[-1 - scores[::-1].index(closeness := max(scores))]
    if utterance.vector is None and closest.recipient == recipient:
        candidates = [(closest, closeness)]
    else:
        candidates = [pair for pair in zip(track.said, scores, strict=True) if pair[0].recipient == recipient][::-1]
    if utterance.vector is not None and (
        found := _restated_by_model(track, utterance.vector, shape, candidates, settings)
    ):
        return found
    if not candidates:
        return None
    closest, closeness = max(candidates, key=itemgetter(1))
    if (old := closest.shape) is None or likeness.has_other_figures(shape, old):
        return None
    if closeness >= settings.text_similarity and likeness.restates(shape, old):
        # The next item of a batch can come with another greeting, which makes it look reworded.
        return None if likeness.exchanges_words(shape, old) else (closest, closeness)
    # In a short message, the small words weigh so much that the cosine misses a plain rewording.
    same_words = shape.substance == old.substance and shape.words >= T.few_words and not shape.bare
    return (closest, closeness) if same_words and closeness >= T.related else None


def _restated_by_model(
    track: Track, vector: bytes, shape: Shape, candidates: list[tuple[Observation, float]], settings: LoopSettings
) -> tuple[Observation, float] | None:
    """A model sees through rewording. But it blurs numbers, and misses a word that is changed in a copy."""
    comparable = (
        (old, cosine(vector, earlier), score)
        for old, score in candidates
        if len(earlier := track.supplied.get(old.index, b"")) == len(vector)
    )
    old, closeness, score = max(comparable, key=itemgetter(1), default=(None, 0.0, 0.0))
    if old is None or old.shape is None or closeness <= settings.vector_similarity:
        return None
    if score >= T.related + T.leniency and (
        shape.length >= T.long_text or likeness.changes_only_substance(shape, old.shape)
    ):
        return (old, closeness) if likeness.restates(shape, old.shape) else None
    return None if likeness.has_other_figures(shape, old.shape) else (old, closeness)


def _novelty(track: Track, shape: Shape) -> float:
    """The share of a new message's terms that the latest messages lack; or 1 if it is news."""
    if shape.figures and has_new_figure(shape.terms, track.heard):
        return 1.0
    new, total = unheard(shape.terms, track.heard)[0], len(shape.terms) // 2
    if new > T.news_share * total or total < T.few_words:
        return 1.0
    own = [old.shape for old in track.said if old.shape is not None]
    # A copy with one word changed is the next of a batch. With nobody answering, it keeps its small words too.
    if own and track.view[-1].index == track.said[-1].index:
        own = [old for old in own[-1:] if not difference(shape.sketch, old.sketch)[1]]
    return 1.0 if any(likeness.is_next_copy(shape, old, new > 0) for old in reversed(own)) else new / total


def _objects(track: Track, author: str, wording: Wording) -> bool:
    """Does a message find fault? Any real remark on code is taken to, unless it approves."""
    if wording.opening_cues & _APPROVAL:
        return False
    if wording.opening_cues & _OBJECTION:
        return True
    last = track.view[-1] if track.view else None
    return (
        wording.words >= T.few_words
        and last is not None
        and last.sender == author
        and bool(last.shape and last.shape.body)
    )


def _rejections(track: Track, author: str, objection: Shape, scores: list[float], settings: LoopSettings) -> int:
    """How many times this objection, this one included, has met much the same work from `author`."""
    # Work that has changed only in its comments meets the same objection, however that is put.
    if (work := track.view[-1] if track.view else None) and work.shape and work.shape.body and track.said:
        last = track.said[-1]
        before = next((it for it in reversed(track.view) if it.index < last.index and it.sender == author), None)
        is_cosmetic = before and before.shape and before.act != work.act and before.shape.body == work.shape.body
        if is_cosmetic and last.objection and last.recipient == author == work.sender:
            return last.streak + 1
    for old, score in zip(reversed(track.said), reversed(scores), strict=False):
        is_alike = score >= T.related and old.objection and old.recipient == author
        if is_alike and old.shape and not likeness.swaps_values(objection, old.shape):
            return old.streak + 1 if _is_resubmitted(track, objection, old, settings.text_similarity) else 1
    return 1


def _is_resubmitted(track: Track, objection: Shape, earlier: Observation, threshold: float) -> bool:
    """Has a draft from before the earlier objection come back barely changed?"""
    drafts = [
        (it.index, it.shape) for it in track.view if it.sender == earlier.recipient and it.kind == "chat" and it.shape
    ]
    after = [shape for index, shape in drafts if index > earlier.index][-T.few_words :]
    if (work := max(after, key=lambda it: it.length, default=None)) is None or earlier.shape is None:
        return False
    # A short message is a prompt, or points to work done elsewhere. Then nothing else may have changed either.
    is_prompt = not work.body and work.length < max(T.long_text, objection.length)
    if is_prompt and (track.stalled_since() > earlier.index or not likeness.restates(objection, earlier.shape, True)):
        return False
    before = [shape for index, shape in drafts if index < earlier.index][-T.few_words :]
    # An objection like "Rejected." could be about anything, so it needs the very same work.
    is_specific = objection.words > T.few_words
    return any(
        likeness.is_same_code(work, it) or (is_specific and likeness.is_barely_changed(work, it, threshold))
        for it in before
    )


def _is_bare(wording: Wording) -> bool:
    """Is there next to nothing in a polite message but courtesy?"""
    if wording.figures or wording.cues & _COMPLAINT or (wording.words and b"?" in wording.text):
        return False
    return wording.words <= min(wording.courtesies, T.few_words)


def _is_wordy_courtesy(wording: Wording) -> bool:
    least = 1 if wording.cues & _FAREWELL or wording.words <= T.few_words else 2
    return wording.courtesies >= least and wording.words <= T.words_per_courtesy * wording.courtesies


def _courtesies(track: Track, sender: str, recipient: str, wording: Wording, shape: Shape) -> int:
    """How many courtesies in a row this one makes. A wordy one must take leave, or say next to nothing."""
    run = []
    for seen in reversed(track.view):
        if seen.courteous and (seen.broadcast or {seen.sender, seen.recipient} == {sender, recipient}):
            run.append(seen)
        elif seen.progress:
            break
    if all(seen.sender == sender for seen in run):
        return 1  # courtesies from one side alone are no echo
    count = run[0].streak + 1
    own = next((seen.shape for seen in run if seen.sender == sender), None)
    if shape.figures and (own is None or shape.figures != own.figures):
        return min(count, _UNPROVEN)
    # After short courtesies, a much fuller one has something to say, however it signs off.
    in_keeping = shape.words <= 1 + 2 * max(seen.shape.words for seen in run if seen.shape)
    takes_leave = wording.cues & _FAREWELL and in_keeping and not wording.cues & _COMPLAINT
    # A few words after an acknowledgement say no more than it does, unless they fill in a template.
    is_curt = shape.words <= T.few_words and not wording.cues & _COMPLAINT and b"?" not in wording.text
    is_curt = is_curt and not (own and likeness.similarity(shape, own) >= T.related)
    return count if _is_bare(wording) or takes_leave or is_curt else min(count, _UNPROVEN)
