"""Questions about an agent's past that both kinds of message ask."""

from outrider_core.state.observation import Observation
from outrider_core.state.track import Track


def is_unbroken(track: Track, previous: Observation) -> bool:
    """Does a count go on from `previous`? It does if nothing new has happened since."""
    return previous.index >= track.stalled_since()


def last_result(track: Track, act: int | None = None) -> Observation | None:
    """The agent's latest tool result, or the latest to one call."""
    for seen in reversed(track.view):
        if seen.kind == "tool_result" and act in (None, seen.act):
            return seen
    return None


def is_waiting(track: Track, seen: Observation, previous: Observation) -> bool:
    """Is `seen`, which repeats `previous`, declared as polling, or retried after a rate limit or a pause?"""
    if seen.polling or seen.pause or previous.outcome == "throttled":
        return True
    for between in reversed(track.view):
        if between.index <= previous.index:
            return False
        # Whatever goes with a poll, such as its answer or a remark on it, repeats as long as the poll does.
        if between.pause or between.polling or between.outcome == "throttled":
            return True
    return False


def exchange(track: Track, seen: Observation) -> list[Observation]:
    """The earlier chat between this message's two agents or in their group, latest first."""
    pair = {seen.sender, seen.recipient}
    return [
        it for it in reversed(track.view) if it.kind == "chat" and (it.broadcast or {it.sender, it.recipient} == pair)
    ]
