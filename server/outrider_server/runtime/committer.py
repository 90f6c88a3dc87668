"""Group commit: whatever changed while one commit was in flight goes into the next."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable

from outrider_core.engine.space import Space
from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime.checkpointer import Checkpointer
from outrider_server.stores.base import Position, Store, Stored

# With no disk to wait for, changes need collecting only now and then.
MEMORY_INTERVAL = 0.01


def _release(held: Iterable[asyncio.Future[None]], failure: Unavailable | None = None) -> None:
    for done in held:
        if done.done():
            continue
        if failure:
            done.set_exception(Unavailable(*failure.args))
        else:
            done.set_result(None)


class Committer:
    def __init__(
        self, space: Space, store: Store, on_failure: Callable[[Exception], None], lag: Callable[[], float]
    ) -> None:
        self._lag = lag
        self._space = space
        self._store = store
        self._on_failure: Callable[[Exception], None] | None = on_failure
        self._durable, self._shared = store.durable, store.shared
        self.position = Position(0, 0, 0.0)
        self.rounds = 0
        self.busy_since = math.inf  # when the round that is under way began
        # Held from taking a commit until it has landed. The archive can be trusted only by whoever holds it.
        self.turn = asyncio.Lock()
        self.checkpoints = Checkpointer(space, store, self.turn)
        self._next: list[asyncio.Future[None]] = []
        self._in_flight: list[asyncio.Future[None]] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._commit_asked = False
        self._stopped: Unavailable | None = None

    async def recover(self, stored: Stored) -> None:
        try:
            await self._replay(stored)
        except Exception as error:  # one space must not end a sidecar that serves others
            why = f"space {self._space.name!r} cannot be read, and may be a newer release's: {error!r}"
            raise StoreError(why) from error
        self.checkpoints.resume(stored)

    async def _replay(self, stored: Stored) -> None:
        """Takes turns with the loop, so that loading a large space stops neither the others nor the heartbeat."""
        self.position = stored.checkpointed
        for chunk in stored.chunks:
            self._space.restore(chunk, self.position.revision, self.position.clock)
            await asyncio.sleep(0)
        for self.position, events in stored.journal:
            self._space.replay(events, self.position.revision, self.position.clock)
            if not self.position.sequence % 16:
                await asyncio.sleep(0)

    @property
    def is_busy(self) -> bool:
        return bool(self._writer or self.checkpoints.running or self.turn.locked() or self._space.has_changes)

    def start(self) -> None:
        """Begins a commit, of the clock alone if nothing else has changed."""
        self._commit_asked = True
        self._write_soon()

    def _write_soon(self) -> None:
        if self._writer is None and not self._stopped:
            self._writer = asyncio.create_task(self._write())

    async def until_committed(self) -> None:
        """Returns once all that the space now holds is committed, and is known to be its latest state."""
        if self._stopped:
            raise Unavailable(*self._stopped.args)
        # In a shared store, the commit in flight may have landed long ago, and another owner's since.
        held = self._next if self._shared or self._space.has_changes else self._in_flight
        if held is not None and self._durable:
            # A future each: a caller's cancellation must reach nobody else.
            held.append(done := asyncio.get_running_loop().create_future())
            if self._writer is None:
                self._write_soon()
            await done

    async def until_stored(self) -> None:
        """The same, and also in a store that is not durable."""
        rounds = self.rounds + 1 + bool(self._in_flight is not None)
        await self.until_committed()
        while not self._durable and self._writer and self.rounds < rounds:
            await asyncio.wait([self._writer])

    async def checkpoint_now(self) -> None:
        """Returns once a checkpoint of the present state has been tried, and what it replaced is deleted."""
        await self.checkpoints.finished()
        self.checkpoints.asked = True
        while self.checkpoints.asked and self._durable and not self._stopped:
            self.start()
            await asyncio.sleep(0.001)
        await self.checkpoints.finished()

    async def _write(self) -> None:
        try:
            if not self._durable:
                await asyncio.sleep(MEMORY_INTERVAL)
            await self._round()
            while (self._commit_asked or self._next) and self._durable:
                await asyncio.sleep(0)  # let the replies go, and more calls join
                await self._round()
        except Exception as error:
            if self._on_failure:
                self._on_failure(error)
        finally:
            self._writer = None
        if self._commit_asked:
            self._write_soon()

    async def _round(self) -> None:
        self.busy_since = time.monotonic()
        async with self.turn:
            if self._stopped:
                raise self._stopped
            self._in_flight, self._next = self._next, []
            if self._commit_asked:
                await self._commit()
            else:
                await self._store.confirm(self._space.name)
            self.rounds, self.busy_since = self.rounds + 1, math.inf
            landed, self._in_flight = self._in_flight, None
        _release(landed or ())

    async def _commit(self) -> None:
        self._commit_asked = False
        commit = self._space.take_commit()
        if commit.archived and (lag := self._lag()) > 1:
            commit = commit._replace(archived=[row._replace(ended_at=row.ended_at + lag) for row in commit.archived])
        position = Position(self.position.sequence + 1, commit.revision, commit.clock)
        captured = self.checkpoints.capture_if_due(len(commit.events))
        await self._store.append(self._space.name, position.sequence, commit)
        self._space.committed()
        self.position = position
        if captured and not self._stopped:
            self.checkpoints.write(position, captured)

    def stop(self, why: Unavailable) -> None:
        """Commits nothing more, and tells those who were waiting that their outcome is unknown."""
        self._stopped = why
        self._on_failure = None  # or the cycle through the runner would keep the space in memory
        self.checkpoints.cancel()
        _release((*self._next, *(self._in_flight or ())), why)

    async def idle(self) -> None:
        """Returns once nothing is being written."""
        while self._writer:
            await asyncio.wait([self._writer])
