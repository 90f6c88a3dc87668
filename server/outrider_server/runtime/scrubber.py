"""Carries a purge to the store's files: a checkpoint replaces the journal, and the store clears what it deleted."""

import asyncio
import logging

from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime.committer import Committer
from outrider_server.stores import Store

log = logging.getLogger(__name__)

# Its result says what went wrong, if anything.
Scrub = asyncio.Task[str | None]


class Scrubber:
    def __init__(self, space: str, store: Store, committer: Committer) -> None:
        self.running: set[Scrub] = set()
        self._space, self._store, self._committer = space, store, committer
        self._turn = asyncio.Lock()
        self._scrubbed_sequence = -1

    def start(self) -> Scrub:
        """It goes on even if the purge's caller gives up."""
        self.running.add(scrub := asyncio.create_task(self._scrub()))
        scrub.add_done_callback(self.running.discard)
        return scrub

    async def _scrub(self) -> str | None:
        committer = self._committer
        try:
            await committer.until_committed()
            purged_by = committer.position.sequence
            async with self._turn:
                if self._scrubbed_sequence < purged_by:  # else one that began later has done it for both
                    sequence = committer.position.sequence
                    await committer.checkpoint_now()
                    if committer.checkpoints.pruned_sequence < sequence:
                        raise StoreError("its checkpoint failed")
                    await self._store.scrub(self._space, sequence)
                    self._scrubbed_sequence = sequence
        except (StoreError, Unavailable, OSError) as error:
            failure = f"purged content is still in the store's files, so purge again: {error}"
            log.error("space %r: %s", self._space, failure)
            return failure
        return None

    def cancel(self) -> None:
        for scrub in self.running:
            scrub.cancel()


async def finished(scrub: Scrub) -> None:
    await asyncio.wait([scrub])
    if failure := "the purge was interrupted" if scrub.cancelled() else scrub.result():
        raise Unavailable(failure)
