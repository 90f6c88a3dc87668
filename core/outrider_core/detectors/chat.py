"""Observes and judges a message from one agent to another."""

from msgspec.structs import replace

from outrider_core.detectors import (
    cycle,
    likeness,
    markers,
    near_repeat,
    ping_pong,
    polite_echo,
    polling,
    repeat,
    stall,
)
from outrider_core.detectors.reading import CHAT_NOISE, digest, excerpt_of, read, shape_of
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion, gravest
from outrider_core.detectors.types import Utterance
from outrider_core.native.packing import unpack
from outrider_core.native.wording import Cue
from outrider_core.state.observation import Observation, short_name
from outrider_core.state.track import Track

_REFUSAL = int(Cue.REFUSAL)


def judge_chat(
    track: Track, index: int, utterance: Utterance, settings: LoopSettings
) -> tuple[Suspicion | None, Observation]:
    sender, recipient, text = short_name(utterance.sender), short_name(utterance.recipient), utterance.text
    wording = read(markers.without_turn_numbers(text), CHAT_NOISE)
    shape = shape_of(wording, text if "\n" in text else None)
    act = digest(f"chat\0{sender}\0{recipient}", wording.text)
    thought = sender == recipient

    similar = track.latest.get(act)
    closeness = 1.0
    unstamped = 0
    if text[:1] in markers.STAMP_STARTS and (rest := markers.after_stamp(text)):
        unstamped = digest(recipient, read(rest, CHAT_NOISE).text)
        similar = similar or near_repeat.restamped(track, unstamped)
    refuses_again = bool(wording.cues & _REFUSAL) and _follows_no_news(track, recipient)
    vector = unpack(shape.vector)
    best = track.window.best(vector)[1]
    # The usual message is like none of its sender's own, and needs no closer look.
    matters = best >= ping_pong.OBJECTION_SIMILARITY or best >= likeness.lenient_threshold(settings)
    scores = track.window.scores(vector) if matters or utterance.vector is not None else []
    if scores and (found := near_repeat.restated(track, utterance, shape, scores, refuses_again, settings)):
        closest, closeness = found
        similar = next(old for old in reversed(track.said) if old.topic == closest.topic)
    is_new = similar is None and not (shape.bare and ping_pong.is_trivial_edit(track, shape))

    polite = wording.courtesies > 0
    bare = polite_echo.is_bare(wording) if polite else not shape.length  # an emoji, or nothing at all
    objection = not thought and not bare and ping_pong.objects(track, recipient, wording)
    dispute = ping_pong.suspect(track, recipient, wording, shape, scores, settings) if objection and scores else None
    courteous = not thought and dispute is None and (bare or (polite and polite_echo.is_wordy(wording)))
    courtesies = polite_echo.streak(track, sender, recipient, wording, shape) if courteous else 0
    # A bare "OK" is news only as an answer, and a plan that is reworded before each retry is no progress.
    idle = thought or (bare and not track.owed) or courtesies > polite_echo.UNPROVEN
    progress = is_new and not idle
    if progress:
        familiar = best >= stall.OWN_SIMILARITY or utterance.broadcast
        novelty = stall.novelty(track, shape, utterance.broadcast, refuses_again) if familiar else 1.0
    else:
        # Neither a thought nor a short verdict, like "Done.", shows whether an exchange has stalled.
        novelty = float(thought or (track.owed > 0 and shape.words < stall.FEWEST_TERMS))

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
        progress=progress,
        broadcast=utterance.broadcast,
        polling=utterance.polling,
        courteous=courteous,
        objection=objection,
        unpaged=unstamped,
        news=progress and novelty == 1,
        novelty=novelty if track.owed <= 1 else 1.0,
    )
    suspicions = [dispute] if dispute else []
    if courtesies > 1:
        suspicions.append(Suspicion("polite_echo", courtesies, settings.courtesies))
    if similar is not None:
        if polling.is_waiting(track, seen, similar):
            if repeat.is_unbroken(track, similar):
                seen = replace(seen, since=similar.since)
            return polling.overdue(seen, utterance.at, settings), seen
        repetition, seen = _count(track, seen, similar, closeness, settings)
        suspicions += repetition
    if seen.novelty <= stall.STALE_SHARE and (stalled := stall.suspect(track, seen, settings)):
        suspicions.append(stalled)
    return gravest(suspicions) if suspicions else None, seen


def _follows_no_news(track: Track, peer: str) -> bool:
    return bool(track.view) and track.view[-1].sender == peer and not track.view[-1].news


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
