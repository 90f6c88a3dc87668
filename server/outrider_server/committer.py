"""Group commit: whatever changed while one commit was in flight goes into the next. And checkpoints, in chunks."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator

from outrider_core.space import Space
from outrider_server.errors import StoreError, Unavailable
from outrider_server.stores.base import Position, Store

log = logging.getLogger(__name__)

# A checkpoint is due when the journal outgrows both this and the last checkpoint, which bounds disk and recovery.
JOURNAL_BYTES = 8 * 1024 * 1024
ROW_OVERHEAD = 64
CHUNK_BYTES = 128 * 1024
# Long enough for the calls that a chunk held up to be answered before the next.
CHUNK_PAUSE = 0.001
# With no disk to wait for, changes need collecting only now and then.
MEMORY_INTERVAL = 0.01


def _release(waiting: Iterable[asyncio.Future[None]], failure: Unavailable | None = None) -> None:
    for done in waiting:
        if done.done():
            continue
        if failure:
            done.set_exception(Unavailable(*failure.args))
        else:
            done.set_result(None)


class Committer:
    def __init__(self, space: Space, store: Store, on_failure: Callable[[Exception], None]) -> None:
        self._space = space
        self._store = store
        self._on_failure = on_failure
        self.position = Position(0, 0, 0.0)
        # Held from taking a commit until it has landed. The archive can be trusted only by whoever holds it.
        self.turn = asyncio.Lock()
        self._journal_bytes = self._checkpoint_bytes = 0
        self._next: list[asyncio.Future[None]] = []
        self._in_flight: list[asyncio.Future[None]] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._checkpointer: asyncio.Task[None] | None = None
        self._checkpoint_asked = False
        self._pruned_sequence = 0
        self._purges_seen = 0
        # The callers of committed purges, who wait until those have reached the files.
        self._purging: list[asyncio.Future[None]] = []
        self._scrub_asked = False
        self._scrubber: asyncio.Task[None] | None = None
        self._stopped: Unavailable | None = None

    async def recover(self) -> None:
        stored = await self._store.load(self._space.name)
        self.position = stored.checkpointed
        for chunk in stored.chunks:
            self._space.restore(chunk, self.position.revision, self.position.clock)
            self._checkpoint_bytes += len(chunk)
            await asyncio.sleep(0)
        for self.position, events in stored.journal:
            self._space.replay(events, self.position.revision, self.position.clock)
            self._journal_bytes += len(events) + ROW_OVERHEAD
        self._purges_seen = self._space.world.feed.purges
        if stored.unscrubbed:
            self._ask_for_scrub()

    def start(self) -> None:
        """Begins a commit, of the clock alone if nothing else has changed."""
        if self._writer is None and not self._stopped:
            self._writer = asyncio.create_task(self._write())

    async def checkpoint_now(self) -> None:
        """Returns once a checkpoint of the present state has been tried, and what it replaced is deleted."""
        while self._checkpointer:
            await asyncio.wait([self._checkpointer])
        self._checkpoint_asked = True
        while self._checkpoint_asked and self._store.durable and not self._stopped:
            self.start()
            await asyncio.sleep(0.001)
        while self._checkpointer:
            await asyncio.wait([self._checkpointer])

    async def settled(self) -> None:
        """Returns once all that the space now holds is committed and, to the caller of a purge, scrubbed."""
        if self._stopped:
            raise Unavailable(*self._stopped.args)
        waiting = self._next if self._space.has_changes else self._in_flight
        if waiting is not None and self._store.durable:
            # A future each: a caller's cancellation must reach nobody else.
            waiting.append(done := asyncio.get_running_loop().create_future())
            # Nothing awaits between a call and this, so a purge not seen before is this caller's own.
            seen, self._purges_seen = self._purges_seen, self._space.world.feed.purges
            purged = seen != self._purges_seen
            await done
            if purged:
                await self._scrubbed()

    async def _scrubbed(self) -> None:
        if self._stopped:
            raise Unavailable(*self._stopped.args)
        self._purging.append(done := asyncio.get_running_loop().create_future())
        self._ask_for_scrub()
        await done

    async def _write(self) -> None:
        try:
            if not self._store.durable:
                await asyncio.sleep(MEMORY_INTERVAL)
            await self._commit()
            while self._space.has_changes and self._store.durable:
                await asyncio.sleep(0)  # let the replies go, and more calls join
                await self._commit()
        except Exception as error:
            self._on_failure(error)
        finally:
            self._writer = None
        if self._space.has_changes:
            self.start()

    async def _commit(self) -> None:
        async with self.turn:
            if self._stopped:
                raise self._stopped
            commit = self._space.take_commit()
            position = Position(self.position.sequence + 1, commit.revision, commit.clock)
            self._in_flight, self._next = self._next, []
            self._journal_bytes += len(commit.events) + ROW_OVERHEAD
            chunks = self._space.checkpoint(CHUNK_BYTES) if self._checkpoint_is_due() else None
            await self._store.append(self._space.name, position.sequence, commit)
            self._space.committed()
            self.position = position
            landed, self._in_flight = self._in_flight, None
        _release(landed or ())
        if commit.archived and self._store.durable and any(task.purged for task in commit.archived):
            self._ask_for_scrub()  # its caller may have given up
        if chunks and not self._stopped:
            self._journal_bytes, self._checkpoint_asked = 0, False
            self._checkpointer = asyncio.create_task(self._checkpoint(position, chunks))

    def _checkpoint_is_due(self) -> bool:
        outgrown = self._journal_bytes > max(JOURNAL_BYTES, self._checkpoint_bytes)
        return (outgrown or self._checkpoint_asked) and self._store.durable and self._checkpointer is None

    async def _checkpoint(self, position: Position, chunks: Iterator[bytes]) -> None:
        name, size, parts = self._space.name, 0, 0
        try:
            while (chunk := next(chunks, None)) is not None:
                async with self.turn:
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
            self._pruned_sequence = position.sequence
            log.debug("checkpointed space %r at revision %d: %d bytes", name, position.revision, size)
        except StoreError as error:
            log.warning("a checkpoint of space %r failed, so its journal stays: %s", name, error)
        finally:
            self._checkpointer = None

    def _ask_for_scrub(self) -> None:
        self._scrub_asked = True
        if self._scrubber is None and not self._stopped:
            self._scrubber = asyncio.create_task(self._scrub())

    async def _scrub(self) -> None:
        """A checkpoint replaces the journal that holds purged content, and the store then clears what it deleted."""
        while self._scrub_asked:
            self._scrub_asked, sequence, covered = False, self.position.sequence, len(self._purging)
            failure = None
            try:
                await self.checkpoint_now()
                if self._pruned_sequence < sequence:
                    raise StoreError("its checkpoint failed")
                await self._store.scrub(self._space.name, sequence)
            except (StoreError, OSError) as error:
                failure = Unavailable(f"purged content is still in the store's files, so purge again: {error}")
                log.error("space %r: %s", self._space.name, failure)
            _release(self._purging[:covered], failure)
            del self._purging[:covered]
        self._scrubber = None

    def stop(self, why: Unavailable) -> None:
        """Commits nothing more, and tells those who were waiting that their outcome is unknown."""
        self._stopped = why
        for chore in (self._checkpointer, self._scrubber):
            if chore:
                chore.cancel()
        _release((*self._next, *(self._in_flight or ()), *self._purging), why)

    async def idle(self) -> None:
        """Returns once nothing is being written."""
        while self._writer:
            await asyncio.wait([self._writer])
