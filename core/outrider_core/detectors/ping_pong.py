"""Ping-pong rejection: the same objection to work that has barely changed."""

from outrider_core.detectors import likeness
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion
from outrider_core.native.wording import Cue, Wording
from outrider_core.state.observation import Observation, Shape
from outrider_core.state.track import Track

_OBJECTION, _APPROVAL, _REFUSAL = int(Cue.OBJECTION), int(Cue.APPROVAL), int(Cue.REFUSAL)
# Two objections need only be this alike, since the work is known not to have changed.
OBJECTION_SIMILARITY = 0.45
# An objection with fewer words of substance, like "Rejected.", could be about anything.
SPECIFIC_OBJECTION = 12
# How many of the author's messages around an objection are searched for the draft.
DRAFTS_CONSIDERED = 3
# Pleas in ever new words are weaker evidence than unchanged work, so they get one more refusal.
EXTRA_REFUSALS = 1
REFUSAL_SIMILARITY = 0.3
LONGEST_PLEA = 60


def objects(track: Track, author: str, wording: Wording) -> bool:
    """Does a message find fault or refuse? Any real remark on code is taken to, unless it approves."""
    if wording.opening_cues & _APPROVAL:
        return False
    if wording.cues & _REFUSAL or wording.opening_cues & _OBJECTION:
        return True
    last = track.view[-1] if track.view else None
    return wording.words > 2 and last is not None and last.sender == author and bool(last.shape and last.shape.body)


def suspect(
    track: Track, author: str, wording: Wording, shape: Shape, scores: list[float], settings: LoopSettings
) -> Suspicion | None:
    """How many times this objection has now met the same work from `author`, if more than once."""
    for old, score in zip(reversed(track.said), reversed(scores), strict=True):
        if score < OBJECTION_SIMILARITY or not old.objection or old.recipient != author or old.shape is None:
            continue
        draft, cosmetic = _resubmitted(track, author, shape, old, settings.text_similarity)
        # A batch can get like verdicts on different items, but not on drafts that differ only in their comments.
        if not cosmetic and likeness.swaps_values(shape, old.shape):
            continue
        if draft is not None:
            # Going back to an earlier draft undoes the ones that met this objection in between.
            since = [seen for seen in track.said if seen.index > draft.index and seen.recipient == author]
            count = max(old.streak, len(since) if all(seen.act == old.act for seen in since) else 0) + 1
            return Suspicion("ping_pong", count, settings.rejections, similarity=score)
        if (
            shape.words >= SPECIFIC_OBJECTION
            and wording.cues & _REFUSAL
            and (refused := _refusals(track, author, scores))
        ):
            return Suspicion("ping_pong", refused + 1, settings.rejections + EXTRA_REFUSALS, similarity=score)
        break
    return None


def drafts(track: Track, author: str) -> list[Observation]:
    return [seen for seen in track.view if seen.sender == author and seen.kind == "chat"]


def _resubmitted(
    track: Track, author: str, objection: Shape, earlier: Observation, threshold: float
) -> tuple[Observation | None, bool]:
    """The draft from before the last objection that has come back barely changed, and whether just in its comments."""
    received, objected_at = drafts(track, author), earlier.index
    after = [seen for seen in received if seen.index > objected_at][-DRAFTS_CONSIDERED:]
    new = max(after, key=lambda seen: seen.shape.length if seen.shape else 0, default=None)
    if new is None or (work := new.shape) is None:
        return None, False
    # A short message is a prompt, or points to work done elsewhere. Then nothing else may have changed either.
    is_prompt = not work.body and work.length < max(likeness.LONG_DRAFT, objection.length)
    if is_prompt and (track.stalled_since() > objected_at or not _rewords(objection, earlier)):
        return None, False
    specific = objection.words >= SPECIFIC_OBJECTION
    for old in [seen for seen in received if seen.index < objected_at][: -DRAFTS_CONSIDERED - 1 : -1]:
        if old.shape is not None and (
            likeness.is_same_work(work, old.shape, threshold)
            or (specific and likeness.is_touched_up(work, old.shape, threshold))
        ):
            return old, new.act != old.act and likeness.is_same_code(work, old.shape)
    return None, False


def _rewords(objection: Shape, earlier: Observation) -> bool:
    return earlier.shape is not None and likeness.restates(objection, earlier.shape, likeness.LENIENT_WORD_SHARE)


def _refusals(track: Track, author: str, scores: list[float]) -> int:
    """How many like objections in a row `author` has been sent, and has answered with nothing but talk."""
    alike = {seen.index for seen, score in zip(track.said, scores, strict=True) if score >= REFUSAL_SIMILARITY}
    count, pleaded = 0, False
    for seen in reversed(track.view):
        if pleaded and seen.objection and seen.recipient == author and seen.index in alike:
            count, pleaded = count + 1, False
        elif seen.sender == author and seen.kind == "chat" and seen.shape and _is_talk(seen.shape):
            pleaded = True
        else:
            break
    return count


def _is_talk(shape: Shape) -> bool:
    """Is it one line, too short to be a draft, and without numbers?"""
    return not (shape.bare or shape.figures) and shape.length < LONGEST_PLEA


def is_trivial_edit(track: Track, shape: Shape) -> bool:
    """Does a draft differ from one of the author's own in comments and spacing at most?"""
    return shape.bare in [old.shape.bare for old in track.said if old.shape]
