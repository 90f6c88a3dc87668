"""Observes and judges a message from one agent to another."""

from msgspec.structs import replace

from outrider_core.detectors import cycle, likeness, near_repeat, ping_pong, polite_echo, repeat, waiting
from outrider_core.detectors.reading import CHAT_NOISE, digest, excerpt_of, read, shape_of
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion, gravest
from outrider_core.detectors.types import Utterance
from outrider_core.native.packing import unpack
from outrider_core.state.observation import Observation, Shape, short_name
from outrider_core.state.track import Track


def judge_chat(
    track: Track, index: int, utterance: Utterance, settings: LoopSettings
) -> tuple[Suspicion | None, Observation]:
    sender, recipient, text = short_name(utterance.sender), short_name(utterance.recipient), utterance.text
    wording = read(text, CHAT_NOISE)
    shape = shape_of(wording, text if "\n" in text else None)
    act = digest(f"chat\0{sender}\0{recipient}", wording.text)
    thought = sender == recipient

    similar = track.latest.get(act)
    closeness = 1.0
    scores = _scores(track, shape, utterance, settings)
    if scores and (found := near_repeat.restated(track, recipient, shape, scores, utterance.vector, settings)):
        closest, closeness = found
        similar = next(old for old in reversed(track.said) if old.topic == closest.topic)
    is_new = similar is None and not (shape.bare and ping_pong.is_trivial_edit(track, shape))

    bare = polite_echo.is_bare(wording)
    objection = not thought and not bare and ping_pong.objects(track, recipient, wording)
    dispute = ping_pong.suspect(track, recipient, wording, shape, scores, settings) if objection and scores else None
    courteous = not thought and dispute is None and (bare or polite_echo.is_wordy(wording))
    courtesies = polite_echo.streak(track, sender, recipient, wording, shape) if courteous else 0
    # A bare "OK" is news only as an answer, and a plan that is reworded before each retry is no progress.
    idle = thought or (bare and not track.owed) or courtesies > polite_echo.UNPROVEN

    seen = Observation(
        "chat",
        index,
        sender,
        recipient,
        excerpt_of(text),
        act,
        act if similar is None else similar.topic,
        shape,
        streak=dispute.count if dispute else courtesies or int(objection),
        since=utterance.at,
        progress=is_new and not idle,
        broadcast=utterance.broadcast,
        polling=utterance.polling,
        courteous=courteous,
        objection=objection,
    )
    suspicions = [dispute] if dispute else []
    if courtesies > 1:
        suspicions.append(Suspicion("polite_echo", courtesies, settings.courtesies))
    if similar is not None:
        if waiting.is_waiting(track, seen, similar):
            if repeat.is_unbroken(track, similar):
                seen = replace(seen, since=similar.since)
            return waiting.overdue(seen, utterance.at, settings), seen
        repetition, seen = _count(track, seen, similar, closeness, settings)
        suspicions += repetition
    return gravest(suspicions) if suspicions else None, seen


def _scores(track: Track, shape: Shape, utterance: Utterance, settings: LoopSettings) -> list[float]:
    """The cosine with each of `track.said`; or none, for the usual message that is like none of them."""
    vector = unpack(shape.vector)
    best = track.window.best(vector)[1]
    matters = best >= ping_pong.OBJECTION_SIMILARITY or best >= settings.text_similarity - likeness.LENIENCY
    return track.window.scores(vector) if matters or utterance.vector is not None else []


def _count(
    track: Track, seen: Observation, similar: Observation, closeness: float, settings: LoopSettings
) -> tuple[list[Suspicion], Observation]:
    """Counts a message that repeats or restates `similar`."""
    same = track.latest.get(seen.act)
    thought = seen.sender == seen.recipient
    if same is not None and near_repeat.answers_again(track, same):
        seen = replace(seen, near_count=same.near_count + 1)
        return [Suspicion("near_repeat", seen.near_count, settings.near_repeats)], seen
    # An answer is judged with its question: while new ones await a reply, the same reply is no repeat.
    if track.owed and not thought:
        return [], seen

    answered_anew = not thought and similar.near_count > 1 and repeat.answer_changed(track, seen.topic, seen.recipient)
    if repeat.is_unbroken(track, similar) and not answered_anew:
        count = same.count + 1 if same is not None and repeat.is_unbroken(track, same) else 1
        seen = replace(seen, count=count, near_count=similar.near_count + 1)
    laps, lap_start = cycle.laps(track, seen.topic)
    suspicions = [
        Suspicion("cycle", laps, settings.near_repeats if same is None else settings.repeats, lap_start, closeness),
        Suspicion("repeat", seen.count, settings.repeats),
    ]
    if seen.near_count > seen.count:
        suspicions.append(Suspicion("near_repeat", seen.near_count, settings.near_repeats, similarity=closeness))
    return suspicions, seen
