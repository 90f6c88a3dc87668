"""Cycles: an agent sends and receives the same sequence again and again."""

from outrider_core.state.conversation import Conversation
from outrider_core.state.observation import Observation
from outrider_core.state.track import LONGEST_CYCLE, Track


def laps(track: Track, topic: int) -> tuple[int, int]:
    """Which lap a message on this topic begins or continues, and the index of its place in the last one.

    The first lap was all new, so only the later ones must be free of progress.
    """
    view = track.view
    stalled_since = track.stalled_since()
    if not view or view[-1].index <= stalled_since:
        return 1, -1
    topics = [topic, *(seen.topic for seen in reversed(view))]
    best = 1, -1
    for length in range(1, min(2 * LONGEST_CYCLE, len(view)) + 1):
        if view[-length].index <= stalled_since:
            break
        if topics[length] == topic:
            matching = 1
            while matching + length < len(topics) and topics[matching] == topics[matching + length]:
                matching += 1
            lap = 2 + (matching - 1) // length
            if lap > max(best[0], 2):
                best = lap, view[-length].index
    return best


def steps(conversation: Conversation, seen: Observation, since: int) -> list[Observation]:
    """One lap, from index `since` up to `seen`, with the steps of every agent that it passes through."""
    found: dict[int, Observation] = {}
    agents = [seen.agent]
    for agent in agents:
        track = conversation.tracks.get(agent)
        for step in reversed(track.view) if track else ():
            if step.index < since:
                break
            if step.kind == "board" or (step.progress and step.index > since and agent != seen.agent):
                continue
            found[step.index] = step
            if step.kind == "chat":
                agents += [name for name in (step.sender, step.recipient) if name not in agents]
    return [found[index] for index in sorted(found)]
