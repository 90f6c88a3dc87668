"""Replaces a space's journal with its state, written in chunks between commits."""

import asyncio
import logging
from collections.abc import Iterator

from outrider_core.engine.space import Space
from outrider_server.errors import StoreError
from outrider_server.stores.base import Position, Store, Stored

log = logging.getLogger(__name__)

# A checkpoint is due when the journal outgrows both this and the last checkpoint, which bounds disk and recovery.
JOURNAL_BYTES = 8 * 1024 * 1024
ROW_OVERHEAD = 64
CHUNK_BYTES = 128 * 1024
# Long enough for the calls that a chunk held up to be answered before the next.
CHUNK_PAUSE = 0.001


class Checkpointer:
    def __init__(self, space: Space, store: Store, turn: asyncio.Lock) -> None:
        self.asked = False
        self.running: asyncio.Task[None] | None = None
        # The store holds no commit up to this one.
        self.pruned_sequence = 0
        self._space, self._store, self._turn = space, store, turn
        self._journal_bytes = self._checkpoint_bytes = 0

    def resume(self, stored: Stored) -> None:
        self._checkpoint_bytes = sum(map(len, stored.chunks))
        self._journal_bytes = sum(len(events) + ROW_OVERHEAD for _, events in stored.journal)

    def capture_if_due(self, commit_bytes: int) -> Iterator[bytes] | None:
        """For each commit, at the moment it is taken."""
        self._journal_bytes += commit_bytes + ROW_OVERHEAD
        outgrown = self._journal_bytes > max(JOURNAL_BYTES, self._checkpoint_bytes)
        if not (outgrown or self.asked) or self.running or not self._store.durable:
            return None
        return self._space.checkpoint(CHUNK_BYTES)

    def write(self, position: Position, chunks: Iterator[bytes]) -> None:
        self._journal_bytes, self.asked = 0, False
        self.running = asyncio.create_task(self._write(position, chunks))

    async def _write(self, position: Position, chunks: Iterator[bytes]) -> None:
        name, size, parts = self._space.name, 0, 0
        try:
            while (chunk := next(chunks, None)) is not None:
                async with self._turn:
                    # Commits wait while it is behind the journal, which heavy writing would otherwise grow unchecked.
                    while chunk is not None:
                        await self._store.write_chunk(name, position.sequence, parts, chunk)
                        size, parts = size + len(chunk), parts + 1
                        chunk = next(chunks, None) if size < self._journal_bytes else None
                await asyncio.sleep(CHUNK_PAUSE)
            await self._store.finish_checkpoint(name, position, parts)
            self._checkpoint_bytes = size
            while await self._store.prune(name):
                await asyncio.sleep(CHUNK_PAUSE)
            self.pruned_sequence = position.sequence
            log.debug("checkpointed space %r at revision %d: %d bytes", name, position.revision, size)
        except StoreError as error:
            log.warning("a checkpoint of space %r failed, so its journal stays: %s", name, error)
        finally:
            self.running = None

    async def finished(self) -> None:
        while self.running and not self.running.done():
            await asyncio.wait([self.running])

    def cancel(self) -> None:
        if self.running:
            self.running.cancel()
