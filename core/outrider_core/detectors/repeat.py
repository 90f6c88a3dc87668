"""Repeats: the same message to the same recipient, with no progress in between."""

from outrider_core.state.observation import Observation
from outrider_core.state.track import Track


def is_unbroken(track: Track, previous: Observation) -> bool:
    """Does the count go on from `previous`? It does if nothing new has happened since."""
    return previous.index >= track.stalled_since()


def answer_changed(track: Track, topic: int, peer: str) -> bool:
    """Did the last two askings of this question get different answers, even if both were familiar?"""
    answers: list[list[int]] = [[]]
    for seen in reversed(track.view):
        if seen.topic == topic:
            if len(answers) == 2:
                return bool(answers[0] and answers[1]) and answers[0] != answers[1]
            answers.append([])
        elif seen.sender == peer and not seen.courteous:
            answers[-1].append(seen.topic)
    return False


def last_result(track: Track, act: int | None = None) -> Observation | None:
    """The agent's latest tool result, or the latest to one call."""
    for seen in reversed(track.view):
        if seen.kind == "tool_result" and act in (None, seen.act):
            return seen
    return None
