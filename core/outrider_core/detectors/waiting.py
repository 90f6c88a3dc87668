"""Waiting: polling, and retries after a rate limit or a pause, meet a deadline instead of a count."""

from functools import lru_cache

from outrider_core.detectors.reading import read
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion
from outrider_core.native.wording import Cue, Wording
from outrider_core.state.observation import Observation
from outrider_core.state.track import Track

_PAUSE = int(Cue.PAUSE)
# A longer call that mentions sleeping is more likely to be writing code than running it.
LONGEST_PAUSE = 32
WARNING_SHARE = 0.8


def pauses(tool: str, wording: Wording) -> bool:
    """Is this call an explicit wait, like `sleep 60 && check` or anything sent to a tool named `wait_for_job`?"""
    return bool(wording.cues & _PAUSE and wording.length <= LONGEST_PAUSE) or _is_named_for_waiting(tool)


@lru_cache(maxsize=256)
def _is_named_for_waiting(tool: str) -> bool:
    return bool(read(tool, 0).cues & _PAUSE)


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
