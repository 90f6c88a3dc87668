"""Near repeats: the same thing in other words, or the same failure from a tweaked call."""

from outrider_core.detectors import likeness
from outrider_core.detectors.settings import LoopSettings
from outrider_core.native.packing import unpack
from outrider_core.native.similarity import cosine
from outrider_core.state.observation import Observation, Outcome, Shape
from outrider_core.state.track import Track


def restated(
    track: Track, recipient: str, shape: Shape, vector: bytes | None, settings: LoopSettings
) -> tuple[Observation, float] | None:
    """The latest message to this recipient that the new one only restates, and their cosine."""
    scores = track.window.scores(unpack(shape.vector))
    threshold = settings.text_similarity
    if not scores or (vector is None and max(scores) < threshold):
        return None
    for old, score in zip(reversed(track.said), reversed(scores), strict=True):
        if old.shape is None or old.shape.figures != shape.figures or old.recipient != recipient:
            continue
        if vector is not None and len(earlier := track.supplied.get(old.index, b"")) == len(vector):
            # A model sees through rewording, but not that a copy with one word changed is another item.
            closeness = cosine(vector, earlier)
            if closeness > settings.vector_similarity and (score < threshold or likeness.restates(shape, old.shape, 1)):
                return old, closeness
        elif score >= threshold and likeness.restates(shape, old.shape):
            return old, score
    return None


def varied(track: Track, call: Observation, gist: int, outcome: Outcome, settings: LoopSettings) -> Observation | None:
    """The latest result since progress that came to nothing in the same way, if `call` only varies its call."""
    if outcome == "ok" or call.shape is None:
        return None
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
        return old if alike and likeness.varies(call.shape, old.shape) else None
    return None
