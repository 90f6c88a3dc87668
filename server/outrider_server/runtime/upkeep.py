"""What a sidecar does by itself. Each chore has a loop of its own, so that a long one delays no other."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from outrider_core.rules.shared.outcomes import Invalid
from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime.quotas import QuotaLog
from outrider_server.runtime.retention import end_retention
from outrider_server.runtime.spaces import Spaces

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 1.0
RETENTION_CHECK_SECONDS = 60.0
# Between the steps of a long clearing, which leaves most of the store's time to callers.
STEP_PAUSE_SECONDS = 0.005


class Upkeep:
    def __init__(self, spaces: Spaces) -> None:
        self._spaces, self._store = spaces, spaces.store
        self._quotas = QuotaLog()
        self._tended_at, self._retention_checked_at = time.monotonic(), -RETENTION_CHECK_SECONDS

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as group:
            for chore in (self._tend_spaces, self._tidy_spaces, self._end_retention, self._tidy_store):
                group.create_task(self._repeat(chore))

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        complaint = ""
        while True:
            await asyncio.sleep(UPKEEP_SECONDS)
            try:
                await chore()
                complaint = ""
            except (StoreError, Unavailable, Invalid, OSError) as error:
                if complaint != (complaint := str(error)):
                    log.error("%s", error)

    async def _tend_spaces(self) -> None:
        spaces, now = self._spaces, time.monotonic()
        elapsed, self._tended_at = now - self._tended_at, now
        spaces.check_disk()
        self._quotas.update(spaces.concerns(only_quotas=True))
        await spaces.tend_idle(min(elapsed, 2 * UPKEEP_SECONDS))  # a longer gap was a freeze
        await spaces.reload_failed()

    async def _tidy_spaces(self) -> None:
        for runner in list(self._spaces.awake.values()):
            await runner.tidy()

    async def _end_retention(self) -> None:
        retention = self._spaces.settings.limits.retention
        if time.monotonic() - self._retention_checked_at >= min(RETENTION_CHECK_SECONDS, retention / 2):
            self._retention_checked_at = time.monotonic()
            await self._spaces.drop_empty(await end_retention(self._store, self._spaces.clock, retention))

    async def _tidy_store(self) -> None:
        """It also shows whether the store can be used, when no call does."""
        try:
            while await self._store.tidy():
                await asyncio.sleep(STEP_PAUSE_SECONDS)
        finally:
            self._spaces.store_failure = self._store.failure
