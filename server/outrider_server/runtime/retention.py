"""Deleting finished tasks when their time is up, by a time that a wrong wall clock cannot hurry."""

import logging
import time
from collections import Counter

from outrider_server.stores.base import Store

log = logging.getLogger(__name__)

# Clocks that agree this closely are taken to agree, as after a restart or a correction.
CLOSE_SECONDS = 300.0
# A wall clock that disagrees by more is believed once it has done so for this long, and then only little by little.
DOUBT_SECONDS = 3_600.0
CATCH_UP_RATE = 24


class TrustedTime:
    """It runs on from where the store left it by the monotonic clock, and follows the wall clock slowly."""

    def __init__(self, stored: float) -> None:
        self._time, self._read_at = stored or time.time(), time.monotonic()
        self._doubted = 0.0

    def now(self) -> float:
        monotonic = time.monotonic()
        elapsed, self._read_at = monotonic - self._read_at, monotonic
        self._time += elapsed
        gap = time.time() - self._time
        if abs(gap) <= CLOSE_SECONDS:
            self._time, self._doubted = self._time + gap, 0.0
            return self._time
        if not self._doubted:
            log.warning(
                "the wall clock is %+.0f s from the store's time, so deletion keeps to the store's for now", gap
            )
        self._doubted += max(elapsed, 1e-9)
        most = CATCH_UP_RATE * min(elapsed, max(self._doubted - DOUBT_SECONDS, 0))
        self._time += max(min(gap, most), -most)
        return self._time

    def lag(self) -> float:
        """How far the wall clock is behind. A task that ends now is kept that much longer."""
        return max(self.now() - time.time(), 0.0)


async def end_retention(store: Store, clock: TrustedTime, retention: float) -> Counter[str]:
    """Returns how many tasks it deleted in each space."""
    await store.note_time(trusted := clock.now())
    deleted: Counter[str] = Counter()
    try:
        while some := await store.forget_archived(min(trusted, time.time()) - retention):
            deleted += some
    finally:
        for space, count in deleted.items():
            log.info("deleted %d finished tasks of space %r, after limits.retention of %g s", count, space, retention)
    return deleted
