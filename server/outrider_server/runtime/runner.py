"""Serves one space: gives it the time, fetches from the archive for it, and holds replies until they are safe."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from outrider.v1.pipeline_pb2 import BatchRequest
from outrider.v1.tasks_pb2 import TASK_STATE_RUNNING, TASK_STATE_SUSPENDED
from outrider_core.engine.archive import Records
from outrider_core.engine.dispatch import Command, Vet, command_of
from outrider_core.engine.operations import Operation
from outrider_core.engine.receipts import Superseded
from outrider_core.engine.space import Lookup, Space
from outrider_core.fastpath.wire import FastCall
from outrider_core.rules.shared.outcomes import Invalid
from outrider_core.rules.tasks.status import PAGE_TASKS
from outrider_core.state.waits import Waiter
from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime import scrubber
from outrider_server.runtime.committer import Committer
from outrider_server.runtime.sleeping import SleepingSpace, clock_needs_saving
from outrider_server.stores.base import Store

log = logging.getLogger(__name__)

# The runner wakes at least this often, and four times before the next deadline. Time after it should have woken is
# time in which the process was frozen or stalled, and no caller could renew anything, so it is not time served.
PULSE_SECONDS, SHORTEST_PULSE = 1.0, 0.05
PULSE_SLACK = 0.05
# The same goes for time spent waiting for a commit that has taken longer than this.
SLOW_COMMIT_SECONDS = 0.25
WOKEN_AT_ONCE = 200
# Behind a commit this slow, calls are turned away before they pile up.
STALL_SECONDS = 2.0


class SpaceRunner:
    def __init__(
        self,
        space: Space,
        store: Store,
        on_failure: Callable[["SpaceRunner", Exception], None],
        lag: Callable[[], float] = float,
    ) -> None:
        self.space = space
        self.committer = Committer(space, store, self.fail, lag)
        self._waking: asyncio.Task[None] | None = None
        self.called_at = 0.0
        self._scrubber = scrubber.Scrubber(space.name, store, self.committer)
        self._store = store
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Waiter, asyncio.Future[Any]] = {}
        self._ticked = 0.0
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = 0.0
        self._stopped: Unavailable | None = None
        # How many rounds the committer was seen to have done, and when the store was last known to be keeping up.
        self._progress = (0, time.monotonic())
        self._stalled = False

    async def start(self, sleeping: SleepingSpace | None = None) -> None:
        stored = await self._store.load(self.space.name)
        await self.committer.recover(stored)
        self.space.begin(time.time(), stored.used_before, stored.next_due)
        if sleeping and sleeping.position.revision == self.space.world.revision:
            self.space.tick(max(sleeping.clock - self.space.world.now, 0.0), time.time())
        self.called_at = self._ticked = self._alarm_at = time.monotonic()
        if stored.unscrubbed:
            self._scrubber.start()
        self._on_alarm()
        if self._stopped:
            raise Unavailable(*self._stopped.args)

    async def call(self, operation: Operation, request: Any) -> Any:
        if self._stalled:
            self._refuse_if_still_stalled()
        lookup, command = None, command_of(operation, request)
        if operation.name == "list_tasks" and not request.task:
            lookup = await self._browse(request.page_token, request.state)
        elif operation.name == "delete_space":
            lookup = await self._browse(0, TASK_STATE_RUNNING)
        elif (command[2] or operation.creates) and self.space.missing([command]):
            lookup = await self._look_up([command])
        return await self._answer(self.space.apply, command, lookup)

    async def batch(self, batch: BatchRequest, commands: list[Command | FastCall], vet: Vet | None = None) -> bytes:
        if self._stalled:
            self._refuse_if_still_stalled()
        lookup = await self._look_up(commands) if self.space.missing(commands) else None
        reply: bytes = await self._answer(self.space.apply_batch, batch, commands, lookup, vet)
        return reply

    async def apply_each(self, commands: list[Command]) -> list[Any]:
        """For the sidecar's own work on many tasks. After a purge, the caller must `scrub`."""
        lookup = await self._look_up(commands)
        responses = [self.run(self.space.apply, command, lookup) for command in commands]
        await self.committer.until_committed()
        return responses

    async def scrub(self) -> None:
        if self._store.durable:
            await scrubber.finished(self._scrubber.start())

    async def _answer(self, work: Callable[..., Any], *arguments: Any) -> Any:
        feed = self.space.world.feed
        try:
            purges = feed.purges
            outcome = self.run(work, *arguments)
            self.called_at = self._ticked
            if feed.purges != purges:
                await self.scrub()
            if isinstance(outcome, Waiter):
                outcome = await self._wait(outcome)
        except (Invalid, Superseded):
            await self.committer.until_committed()  # an error can reveal state that is not yet committed
            raise
        await self.committer.until_committed()
        return outcome

    def run(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """The one door into the space. Nothing awaits between a change and its queueing, so none can be cancelled."""
        if self._stopped:
            raise Unavailable(*self._stopped.args)
        space, now = self.space, time.monotonic()
        served_until = min(now, self._alarm_at + PULSE_SLACK, self.committer.busy_since + SLOW_COMMIT_SECONDS)
        elapsed, self._ticked = served_until - self._ticked, now
        try:
            space.tick(elapsed if elapsed > 0 else 0.0, time.time())
            return work(*arguments)
        except (Invalid, Superseded):
            raise
        except Exception as error:
            # Memory may hold half a change, and the store holds none of it.
            if space.has_changes and self._store.durable:
                self.fail(error)
            raise
        finally:
            if not self._stopped:
                self._follow_up(now)

    def _follow_up(self, now: float) -> None:
        space = self.space
        if space.has_changes:
            self.committer.start()
        if space.woken:
            for waiter, outcome in space.woken:
                if (future := self._waiting.pop(waiter, None)) and not future.done():
                    future.set_result(outcome)
            space.woken.clear()
        if not self._waking and space.take_due_archive():
            self._waking = asyncio.create_task(self._wake_archived())
        delay = space.seconds_to_next_timer()
        if delay > SHORTEST_PULSE:
            delay = max(min(delay / 4, PULSE_SECONDS), SHORTEST_PULSE)
        if self._alarm is None or now + delay < self._alarm_at - 0.001:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = now + max(delay, 0.0)
            self._alarm = self._loop.call_later(max(delay, 0.001), self._on_alarm)

    def _on_alarm(self) -> None:
        self._alarm = None
        try:
            self.run(self._save_clock)
            self._check_progress()
        except Exception as error:
            self.fail(error)

    def _check_progress(self) -> None:
        rounds, now = self.committer.rounds, time.monotonic()
        if rounds != self._progress[0] or not self.committer.turn.locked():
            self._progress = rounds, now
        was_stalled, self._stalled = self._stalled, now - self._progress[1] > STALL_SECONDS
        if self._stalled and not was_stalled:
            log.warning("space %r is turning calls away until its store finishes a commit", self.space.name)

    def _refuse_if_still_stalled(self) -> None:
        self._check_progress()
        if self._stalled:
            raise Unavailable(f"the store has not finished a commit for {time.monotonic() - self._progress[1]:.0f} s")

    def _save_clock(self) -> None:
        if clock_needs_saving(self.space.world.now - self.committer.position.clock, self.space.seconds_to_next_timer()):
            self.committer.start()

    async def _wait(self, waiter: Waiter) -> Any:
        future = self._waiting[waiter] = self._loop.create_future()
        timeout = self._loop.call_later(waiter.command[1].wait_seconds, self._time_out, waiter)
        try:
            outcome = await future
        finally:
            timeout.cancel()
            self._waiting.pop(waiter, None)
            self.space.abandon(waiter)
            if self.space.has_turns_to_give and not self._stopped:  # to those who were queueing behind it
                self.run(self._save_clock)
            self.called_at = self._ticked
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _time_out(self, waiter: Waiter) -> None:
        if not self._stopped:
            self.run(self.space.time_out, waiter)

    async def _look_up(self, commands: Sequence[Command | FastCall]) -> Lookup:
        trees: dict[str, Records | None] = {}
        async with self.committer.turn:
            while missing := self.space.missing(commands) - trees.keys():  # one may leave memory meanwhile
                trees |= await self._store.look_up(self.space.name, missing)
        return Lookup(trees)

    async def _browse(self, page_token: int, state: int) -> Lookup:
        if state == TASK_STATE_SUSPENDED:  # such tasks stay in memory
            return Lookup(summaries=[])
        before = min(page_token or self.space.world.revision + 1, 2**63 - 1)
        async with self.committer.turn:
            return Lookup(
                summaries=await self._store.browse(self.space.name, before, PAGE_TASKS, state == TASK_STATE_RUNNING)
            )

    async def _wake_archived(self) -> None:
        """Brings back some of the idle tasks whose timers are due."""
        space = self.space
        try:
            async with self.committer.turn:
                soonest = await self._store.soonest_due(space.name, WOKEN_AT_ONCE + 1)
                due = [task for task, at in soonest[:WOKEN_AT_ONCE] if at <= space.world.now]
                found = await self._store.look_up(space.name, due)
            self._waking = None
            next_due = soonest[len(due)][1] if len(soonest) > len(due) else math.inf
            self.run(space.wake, {task: records for task, records in found.items() if records}, next_due)
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        """Memory may differ from the store, so this runner is finished, and another loads the space."""
        if not self._stopped:
            log.error(
                "space %r must be reloaded: %s", self.space.name, error, exc_info=not isinstance(error, StoreError)
            )
            self._end(f"the space is being reloaded after a failure: {error}")
            self._on_failure(self, error)

    def _turn_away(self, why: str) -> None:
        self._stopped = Unavailable(why)
        if self._alarm:
            self._alarm.cancel()
        for future in self._waiting.values():
            if not future.done():
                future.set_result(Unavailable(why))

    def _end(self, why: str) -> None:
        self._turn_away(why)
        self._scrubber.cancel()
        self.committer.stop(Unavailable(why))

    @property
    def is_blank(self) -> bool:
        """A space that has only been read is no different from one that was never named."""
        return not (self.committer.position.sequence or self.space.has_changes)

    @property
    def is_quiet(self) -> bool:
        world = self.space.world
        is_working = self.committer.is_busy or self._scrubber.running or self._waking or self._waiting
        return not (is_working or self.space.unannounced() or world.alerts or world.unreported)

    def unload(self) -> SleepingSpace:
        """Only for a quiet one."""
        self._end("the space has just left memory")
        now = self.space.world.now
        due = now + self.space.seconds_to_next_timer()
        return SleepingSpace(self.committer.position, now, due, self.space.concerns(), self.space.is_empty)

    async def tidy(self) -> None:
        """Reports its spending, and lets idle tasks leave memory, a few at a time."""
        with contextlib.suppress(Unavailable):
            self.run(self.space.report_usage)
            while self.run(self.space.tidy):
                await self.committer.until_committed()
                await asyncio.sleep(0)

    async def stop(self) -> None:
        if not self._stopped:
            if self.run(lambda: self.space.world.revision):
                self.committer.start()  # for the clock
            self._turn_away("the sidecar is stopping")
        await self.committer.idle()
        await asyncio.sleep(0)
        self._end("the sidecar is stopping")
