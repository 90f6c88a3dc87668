"""Near repeats: the same thing in other words, or the same failure from a tweaked call."""

from outrider_core.detectors import likeness, repeat
from outrider_core.detectors.settings import LoopSettings
from outrider_core.native.similarity import cosine
from outrider_core.state.observation import Observation, Outcome, Shape
from outrider_core.state.track import Track

# Two questions that get the very same answer need only be this alike, if they are long enough to tell.
QUESTION_SIMILARITY = 0.6
SHORTEST_QUESTION = 8
# Long texts this alike have much of their wording in common.
SHARED_TEXT_SIMILARITY = 0.6


def restated(
    track: Track, recipient: str, shape: Shape, scores: list[float], vector: bytes | None, settings: LoopSettings
) -> tuple[Observation, float] | None:
    """The earlier message to this recipient that the new one only restates, and their cosine.

    `scores` holds the built-in cosine with each of `track.said`. Only the closest message is considered:
    a deliberate change to that one is new, whatever else it resembles.
    """
    threshold, new_word_share = settings.text_similarity, likeness.NEW_WORD_SHARE
    if _is_asked_again(track, recipient):
        threshold, new_word_share = threshold - likeness.LENIENCY, 2 * new_word_share
    if vector is not None and (earlier := _closest_supplied(track, recipient, scores, vector)):
        old, closeness, score = earlier
        if closeness > settings.vector_similarity and old.shape is not None and _believable(shape, old.shape, score):
            return old, closeness
    closest = None
    for old, score in zip(track.said, scores, strict=True):
        if score >= threshold and old.recipient == recipient:
            closest, threshold = old, score
    if closest is not None and closest.shape is not None and likeness.restates(shape, closest.shape, new_word_share):
        return closest, threshold
    return None


def _believable(new: Shape, old: Shape, score: float) -> bool:
    """A model sees through rewording. But it blurs numbers, and misses a change deep inside a long text."""
    if new.length >= likeness.LONG_DRAFT and score >= SHARED_TEXT_SIMILARITY:
        return likeness.restates(new, old)
    return new.figures in (0, old.figures)


def _closest_supplied(
    track: Track, recipient: str, scores: list[float], vector: bytes
) -> tuple[Observation, float, float] | None:
    """The closest message with a vector of the same length, and its cosines by that and by the built-in one."""
    comparable = [
        (old, cosine(vector, earlier), score)
        for old, score in zip(track.said, scores, strict=True)
        if old.recipient == recipient and len(earlier := track.supplied.get(old.index, b"")) == len(vector)
    ]
    return max(reversed(comparable), key=lambda candidate: candidate[1], default=None)


def varied(track: Track, call: Observation, gist: int, outcome: Outcome, settings: LoopSettings) -> Observation | None:
    """The latest result since progress that came to nothing in the same way, if `call` only varies its call."""
    if call.shape is None:
        return None
    if outcome == "ok":
        old = repeat.last_result(track)
        if old is None or old.gist != gist or old.shape is None or old.index < track.progress_at or old.act == call.act:
            return None
        alike = likeness.similarity(call.shape, old.shape) >= settings.text_similarity
        return old if alike and likeness.rearranges(call.shape, old.shape) else None
    for old in reversed(track.view):
        if old.index < track.progress_at:
            break
        if old.kind != "tool_result" or old.shape is None or old.sender != call.recipient or old.outcome != outcome:
            continue
        if old.gist != gist and (outcome == "failed" or old.act == call.act):
            continue
        if old.act == call.act or (old.unpaged == call.unpaged and outcome != "not_found"):
            return old
        alike = likeness.similarity(call.shape, old.shape) >= settings.text_similarity - likeness.LENIENCY
        # Leaving words out of a search that found nothing is the right thing to do.
        broadens = outcome != "failed" and call.shape.words < old.shape.words
        if alike and not broadens and likeness.varies(call.shape, old.shape):
            return old
    return None


def is_next_item(track: Track, call: Observation, gist: int, settings: LoopSettings) -> bool:
    """Is a failed call one more of a batch, unlike the last one to fail this way only in its values?"""
    old = track.latest.get(gist)
    if old is None or old.shape is None or call.shape is None or not likeness.swaps_values(call.shape, old.shape):
        return False
    return likeness.similarity(call.shape, old.shape) >= settings.text_similarity - likeness.LENIENCY


def answers_again(track: Track, same: Observation) -> bool:
    """Is a full answer given twice running, to a question that looked new but was only reworded?"""
    if same.shape is None or same.shape.words < SHORTEST_QUESTION:
        return False
    if same.index != track.said[-1].index or same.index >= track.stalled_since():
        return False
    return same_answer(track, same, same.recipient)


def same_answer(track: Track, old: Observation, asker: str) -> bool:
    """Did `old`, which is about to be repeated, answer the latest question from `asker` in other words?"""
    questions = [seen for seen in track.view if seen.kind == "chat" and seen.sender == asker]
    earlier = [seen.shape for seen in questions if seen.index < old.index]
    if not earlier or len(earlier) == len(questions):
        return False
    question, before = questions[-1].shape, earlier[-1]
    if question is None or before is None or question.words < SHORTEST_QUESTION:
        return False
    alike = likeness.similarity(question, before) >= QUESTION_SIMILARITY
    return alike and likeness.restates(question, before, 2 * likeness.NEW_WORD_SHARE)


def _is_asked_again(track: Track, recipient: str) -> bool:
    """An answer to an old question is expected to be an old answer, however it is put."""
    return bool(track.view) and (last := track.view[-1]).sender == recipient and not last.progress and not track.owed
