"""Waiting: polling, and retries after a rate limit or a pause, meet a deadline instead of a count."""

from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion
from outrider_core.state.observation import Observation
from outrider_core.state.track import Track

WARNING_SHARE = 0.8


def is_waiting(track: Track, seen: Observation, previous: Observation) -> bool:
    """Is `seen`, which repeats `previous`, part of a wait?"""
    if seen.polling or seen.pause or previous.outcome == "throttled":
        return True
    for between in reversed(track.view):
        if between.index <= previous.index:
            return False
        # Whatever goes with a poll, such as its answer or a remark on it, repeats as long as the poll does.
        if between.pause or between.polling or between.outcome == "throttled":
            return True
    return False


def overdue(seen: Observation, now: float, settings: LoopSettings) -> Suspicion | None:
    waited = now - seen.since
    if waited > settings.polling_deadline:
        return Suspicion("polling_deadline", int(waited), 0)
    return (
        Suspicion("polling_deadline", int(waited), None)
        if waited >= WARNING_SHARE * settings.polling_deadline
        else None
    )
