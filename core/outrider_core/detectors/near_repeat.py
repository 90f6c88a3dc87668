"""Near repeats: the same thing in other words, or the same failure from a tweaked call."""

from operator import itemgetter

from outrider_core.detectors import likeness, repeat
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.types import Utterance
from outrider_core.native.novelty import unheard
from outrider_core.native.similarity import cosine
from outrider_core.state.observation import Observation, Outcome, Shape, short_name
from outrider_core.state.track import Track

# Two questions that get the very same answer need only be this alike, if they are long enough to tell.
QUESTION_SIMILARITY = 0.6
SHORTEST_QUESTION = 8
# With fewer words of substance, the small words may be what a message is about.
FEWEST_WORDS = 3
SAME_WORDS_SIMILARITY = 0.45
# Long texts this alike have much of their wording in common.
SHARED_TEXT_SIMILARITY = 0.6


def restated(
    track: Track, utterance: Utterance, shape: Shape, scores: list[float], refuses_again: bool, settings: LoopSettings
) -> tuple[Observation, float] | None:
    """The earlier message to this recipient that the new one only restates, and their cosine.

    `scores` holds the built-in cosine with each of `track.said`. Only the closest message is considered:
    a deliberate change to that one is new, whatever else it resembles.
    """
    recipient, vector = short_name(utterance.recipient), utterance.vector
    if vector is not None and (earlier := _closest_supplied(track, recipient, scores, vector)):
        old, closeness, score = earlier
        if closeness > settings.vector_similarity and old.shape is not None and _believable(shape, old.shape, score):
            return old, closeness
    closest, closeness = _closest(track, recipient, scores)
    if closest is None or closest.shape is None or likeness.has_other_figures(shape, closest.shape):
        return None
    threshold, new_word_share = settings.text_similarity, likeness.NEW_WORD_SHARE
    if asked_again := _is_asked_again(track, recipient):
        threshold, new_word_share = likeness.lenient_threshold(settings), likeness.LENIENT_WORD_SHARE
    if closeness >= threshold and likeness.restates(shape, closest.shape, new_word_share):
        # The next item of a batch can come with another greeting, which makes it look reworded.
        is_answer = refuses_again or (asked_again and _takes_up(shape, track.view[-1]))
        is_next = not is_answer and likeness.exchanges_words(shape, closest.shape)
        return None if is_next else (closest, closeness)
    # In a short message, the small words weigh so much that the cosine misses a plain rewording.
    same_words = shape.substance == closest.shape.substance and shape.words >= FEWEST_WORDS and not shape.bare
    return (closest, closeness) if same_words and closeness >= SAME_WORDS_SIMILARITY else None


def _closest(track: Track, recipient: str, scores: list[float]) -> tuple[Observation | None, float]:
    """The message to this recipient with the highest score, the latest among equals."""
    closeness = max(scores)
    closest = track.said[-1 - scores[::-1].index(closeness)]
    if closest.recipient == recipient:
        return closest, closeness
    candidates = [pair for pair in zip(track.said, scores, strict=True) if pair[0].recipient == recipient]
    return max(reversed(candidates), key=itemgetter(1), default=(None, 0.0))


def _takes_up(answer: Shape, question: Observation) -> bool:
    """Does a message use the words of the one before, as an answer does and the next request does not?"""
    if question.shape is None:
        return False
    return len(answer.terms) // 2 - unheard(answer.terms, [question.shape.terms])[0] >= FEWEST_WORDS


def restamped(track: Track, unstamped: int) -> Observation | None:
    """The last message that differs only in its timestamp. If the stamped ones vary, they are a feed of events."""
    stamped = [old for old in track.said if old.unpaged]
    return stamped[-1] if stamped and all(old.unpaged == unstamped for old in stamped) else None


def _believable(new: Shape, old: Shape, score: float) -> bool:
    """A model sees through rewording. But it blurs numbers, and misses a change deep inside a long text."""
    if score >= SHARED_TEXT_SIMILARITY and likeness.changes_only_substance(new, old):
        return False  # a copy with one word swapped or added is deliberate, as in a batch
    if new.length >= likeness.LONG_DRAFT and score >= SHARED_TEXT_SIMILARITY:
        return likeness.restates(new, old)
    return not likeness.has_other_figures(new, old)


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
    since = track.progress_at
    for unanswered in track.pending:
        # An earlier new call whose result was never reported may have been the fix.
        if unanswered.progress and since < unanswered.index < call.index:
            since = unanswered.index
    if outcome == "ok":
        old = repeat.last_result(track)
        if old is None or old.gist != gist or old.shape is None or old.index < since or old.act == call.act:
            return None
        alike = likeness.similarity(call.shape, old.shape) >= settings.text_similarity
        return old if alike and likeness.rearranges(call.shape, old.shape) else None
    for old in reversed(track.view):
        if old.index < since:
            break
        if old.kind != "tool_result" or old.shape is None or old.sender != call.recipient or old.outcome != outcome:
            continue
        if old.gist != gist and (outcome == "failed" or old.act == call.act):
            continue
        if old.act == call.act or (old.unpaged == call.unpaged and outcome != "not_found"):
            return old
        alike = likeness.similarity(call.shape, old.shape) >= likeness.lenient_threshold(settings)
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
    return likeness.similarity(call.shape, old.shape) >= likeness.lenient_threshold(settings)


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
    return alike and likeness.restates(question, before, likeness.LENIENT_WORD_SHARE)


def _is_asked_again(track: Track, recipient: str) -> bool:
    """An answer to an old question is expected to be an old answer, however it is put."""
    return bool(track.view) and (last := track.view[-1]).sender == recipient and not last.progress and not track.owed
