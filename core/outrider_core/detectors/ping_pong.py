"""Ping-pong rejection: the same objection to work that has barely changed."""

from outrider_core.detectors import likeness
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion
from outrider_core.native.packing import unpack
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
# Pleas in ever new words are weaker evidence than unchanged work, so they get this many more refusals.
EXTRA_REFUSALS = 2
REFUSAL_SIMILARITY = 0.3
LONGEST_PLEA = 60


def objects(wording: Wording) -> bool:
    cues = wording.opening_cues
    return bool(wording.cues & _REFUSAL or cues & _OBJECTION) and not cues & _APPROVAL


def suspect(track: Track, author: str, wording: Wording, shape: Shape, settings: LoopSettings) -> Suspicion | None:
    """How many times this objection has now met the same work from `author`, if more than once."""
    scores = track.window.scores(unpack(shape.vector))
    if not scores or max(scores) < OBJECTION_SIMILARITY:
        return None
    for old, score in zip(reversed(track.said), reversed(scores), strict=True):
        if score < OBJECTION_SIMILARITY or not old.objection or old.recipient != author or old.shape is None:
            continue
        if likeness.swaps_values(shape, old.shape):
            continue
        specific = shape.words >= SPECIFIC_OBJECTION
        if draft := _resubmitted(track, author, old.index, specific, settings.text_similarity):
            # Going back to an earlier draft undoes the ones that met this objection in between.
            since = [seen for seen in track.said if seen.index > draft.index and seen.recipient == author]
            count = max(old.streak, len(since) if all(seen.act == old.act for seen in since) else 0) + 1
            return Suspicion("ping_pong", count, settings.rejections, similarity=score)
        if specific and wording.cues & _REFUSAL and (refused := _refusals(track, author, scores)):
            return Suspicion("ping_pong", refused + 1, settings.rejections + EXTRA_REFUSALS, similarity=score)
        break
    return None


def drafts(track: Track, author: str) -> list[Observation]:
    return [seen for seen in track.view if seen.sender == author and seen.kind == "chat"]


def _resubmitted(track: Track, author: str, objected_at: int, specific: bool, threshold: float) -> Observation | None:
    """The draft from before the last objection that the author has now sent again, barely changed."""
    received = drafts(track, author)
    after = [seen.shape for seen in received if seen.index > objected_at and seen.shape][-DRAFTS_CONSIDERED:]
    if not after:
        return None
    work = max(after, key=lambda shape: shape.length)
    for old in [seen for seen in received if seen.index < objected_at][: -DRAFTS_CONSIDERED - 1 : -1]:
        if old.shape is not None and (
            likeness.is_same_work(work, old.shape, threshold)
            or (specific and likeness.is_touched_up(work, old.shape, threshold))
        ):
            return old
    return None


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
    return bool(shape.bare) and shape.bare in [old.shape.bare for old in track.said if old.shape]
