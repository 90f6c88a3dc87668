"""Ping-pong rejection: the same objection to work that has barely changed."""

from outrider_core.detectors import likeness
from outrider_core.detectors.settings import LoopSettings
from outrider_core.native.packing import unpack
from outrider_core.native.wording import Cue, Wording
from outrider_core.state.observation import Observation, Shape
from outrider_core.state.track import Track

_OBJECTION, _APPROVAL = int(Cue.OBJECTION), int(Cue.APPROVAL)
# Two objections may share this little of their substance, since the work is known not to have changed.
NEW_WORD_SHARE = 0.4
# How many of the author's messages before an objection are searched for the draft.
DRAFTS_CONSIDERED = 3


def objects(wording: Wording) -> bool:
    return bool(wording.cues & _OBJECTION) and not wording.opening_cues & _APPROVAL


def streak(track: Track, author: str, shape: Shape, settings: LoopSettings) -> int:
    """How many times in a row this objection has now met the same work from `author`."""
    scores = track.window.scores(unpack(shape.vector))
    threshold = settings.text_similarity - 2 * likeness.LENIENCY
    if not scores or max(scores) < threshold:
        return 1
    for old, score in zip(reversed(track.said), reversed(scores), strict=True):
        if score < threshold or not old.objection or old.recipient != author or old.shape is None:
            continue
        if old.shape.figures == shape.figures and likeness.restates(shape, old.shape, NEW_WORD_SHARE):
            return old.streak + 1 if _resubmitted(track, author, old.index, settings) else 1
    return 1


def drafts(track: Track, author: str) -> list[Observation]:
    return [seen for seen in track.view if seen.sender == author and seen.kind == "chat"]


def _resubmitted(track: Track, author: str, objected_at: int, settings: LoopSettings) -> bool:
    received = drafts(track, author)
    before = _longest([seen for seen in received if seen.index < objected_at][-1:])
    after = _longest([seen for seen in received if seen.index > objected_at][-DRAFTS_CONSIDERED:])
    return before is not None and after is not None and likeness.barely_changed(after, before, settings.text_similarity)


def _longest(messages: list[Observation]) -> Shape | None:
    return max((seen.shape for seen in messages if seen.shape), key=lambda shape: shape.length, default=None)


def is_trivial_edit(track: Track, shape: Shape) -> bool:
    """Does a draft differ from one of the author's own in comments and spacing at most?"""
    return bool(shape.bare) and shape.bare in [old.shape.bare for old in track.said if old.shape]
