"""Observes and judges a message from one agent to another."""

from msgspec.structs import replace

from outrider_core.detectors import cycle, near_repeat, ping_pong, polite_echo, repeat, waiting
from outrider_core.detectors.reading import CHAT_NOISE, digest, excerpt_of, read, shape_of
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion, gravest
from outrider_core.detectors.types import Utterance
from outrider_core.native.packing import unpack
from outrider_core.state.observation import Observation, short_name
from outrider_core.state.track import Track


def judge_chat(
    track: Track, index: int, utterance: Utterance, settings: LoopSettings
) -> tuple[Suspicion | None, Observation]:
    sender, recipient, text = short_name(utterance.sender), short_name(utterance.recipient), utterance.text
    wording = read(text, CHAT_NOISE)
    shape = shape_of(wording, text if "\n" in text else None)
    act = digest(f"chat\0{sender}\0{recipient}", wording.text)
    thought = sender == recipient

    same = track.latest.get(act)
    scores = track.window.scores(unpack(shape.vector))
    similar, closeness = near_repeat.restated(track, recipient, shape, scores, utterance.vector, settings) or (
        same,
        1.0,
    )
    if similar is not None:
        similar = next((old for old in reversed(track.said) if old.topic == similar.topic), similar)
    bare = polite_echo.is_bare(wording)
    objection = not thought and not bare and ping_pong.objects(track, recipient, wording)
    courteous = not thought and (bare or polite_echo.is_wordy(wording))
    courtesies = polite_echo.streak(track, sender, recipient, wording, shape) if courteous else 0
    dispute = ping_pong.suspect(track, recipient, wording, shape, scores, settings) if objection else None
    if dispute is not None:
        courteous, courtesies = False, 0
    is_new = same is None and similar is None and not ping_pong.is_trivial_edit(track, shape)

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
        # Thinking is not doing, and an agent that rewords its plan before each retry is still retrying.
        progress=is_new and not thought and not (bare and not track.owed) and courtesies <= polite_echo.UNPROVEN,
        broadcast=utterance.broadcast,
        polling=utterance.polling,
        courteous=courteous,
        objection=objection,
    )
    suspicions = [dispute] if dispute else []
    if courtesies > 1:
        suspicions.append(Suspicion("polite_echo", courtesies, settings.courtesies))
    if same is not None and near_repeat.answers_again(track, same, shape):
        seen = replace(seen, near_count=same.near_count + 1)
        return gravest([*suspicions, Suspicion("near_repeat", seen.near_count, settings.near_repeats)]), seen
    # An answer is judged with its question: while new ones await a reply, the same reply is no repeat.
    if similar is None or (track.owed and not thought):
        return gravest(suspicions), seen

    unbroken = repeat.is_unbroken(track, similar)
    if unbroken:
        seen = replace(seen, since=similar.since)
    if waiting.is_waiting(track, seen, similar):
        return waiting.overdue(seen, utterance.at, settings), seen
    if unbroken and (thought or similar.near_count == 1 or not repeat.answer_changed(track, seen.topic, recipient)):
        count = same.count + 1 if same is not None and repeat.is_unbroken(track, same) else 1
        seen = replace(seen, count=count, near_count=similar.near_count + 1)
    laps, lap_start = cycle.laps(track, seen.topic)
    suspicions += [
        Suspicion("cycle", laps, settings.near_repeats if same is None else settings.repeats, lap_start, closeness),
        Suspicion("repeat", seen.count, settings.repeats),
    ]
    if seen.near_count > seen.count:
        suspicions.append(Suspicion("near_repeat", seen.near_count, settings.near_repeats, similarity=closeness))
    return gravest(suspicions), seen
