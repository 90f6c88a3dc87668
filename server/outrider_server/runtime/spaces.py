"""The spaces that this sidecar serves: loading them, letting idle ones leave memory, and deleting them."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from outrider.v1.cluster_pb2 import Concern
from outrider_core.engine.space import Space
from outrider_core.rules.budgets.periods import NEARLY
from outrider_core.rules.shared.outcomes import Invalid
from outrider_core.rules.shared.stats import Stats
from outrider_core.settings import Settings
from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime.commit_times import CommitTimes
from outrider_server.runtime.prices import BuiltInPrices
from outrider_server.runtime.retention import TrustedTime
from outrider_server.runtime.runner import SpaceRunner
from outrider_server.runtime.sleeping import SleepingSpace, clock_needs_saving
from outrider_server.stores.base import Deposed, OwnedElsewhere, Store

log = logging.getLogger(__name__)

# A sleeping space is loaded this long before its timer, which then fires on time.
WAKE_AHEAD_SECONDS = 2.0
# Of the spaces loaded only to read their timers, this many stay for the calls that are likely to come.
KEPT_AWAKE = 16


class Spaces:
    def __init__(self, store: Store, settings: Settings, clock: TrustedTime | None = None) -> None:
        self.clock = clock or TrustedTime(0)
        self.store_failure = ""  # set while the store cannot be used at all
        self.settings = settings
        self.awake: dict[str, SpaceRunner] = {}
        self.asleep: dict[str, SleepingSpace] = {}
        # These outlive a reload of their space.
        self.stats: defaultdict[str, Stats] = defaultdict(Stats)
        self.commit_times = CommitTimes()
        # Set when a shared store may name this sidecar as the owner of other spaces than it holds.
        self.unsure = False
        self.store = self.commit_times.around(store)
        self._loading: dict[str, asyncio.Task[SpaceRunner]] = {}
        # A load waits until the store has finished with these, whose writes it would otherwise cross.
        self._busy: dict[str, asyncio.Future[None]] = {}
        self._failed: dict[str, SpaceRunner] = {}
        self._disk_is_full = store.is_full()
        self._stopping = False

    @property
    def ready(self) -> bool:
        return not (self._failed or self._stopping or self.store_failure)

    def held(self) -> set[str]:
        return {*self.awake, *self.asleep, *self._failed, *self._loading}

    def stored(self) -> set[str]:
        """Those that have been written to."""
        return {*(name for name, runner in self.awake.items() if not runner.is_blank), *self.asleep, *self._failed}

    async def runner(self, name: str) -> SpaceRunner:
        name = name or "default"
        if name in self.awake:
            return self.awake[name]
        if len(name.encode()) > (most := self.settings.limits.name_bytes):
            raise Invalid(f"the space's name has {len(name.encode()):,} bytes, over the {most:,} of limits.name_bytes")
        if self._stopping:
            raise Unavailable("the sidecar is stopping")
        return await asyncio.shield(self._start_loading(name))

    async def adopt(self, name: str) -> None:
        """Serves a space that nobody has called, so that its timers run."""
        with contextlib.suppress(OwnedElsewhere):
            if name in self.awake or name in self.asleep or self._stopping:
                return
            runner = await asyncio.shield(self._start_loading(name))
            if self.awake.get(name) is runner and (runner.is_blank or len(self.awake) > KEPT_AWAKE):
                await self._unload([runner] if self._may_leave(runner) else [])

    async def loaded(self) -> None:
        """Waits for the loads that are under way."""
        if self._loading:
            await asyncio.wait(list(self._loading.values()))

    def _start_loading(self, name: str) -> asyncio.Task[SpaceRunner]:
        if name not in self._loading:
            self._loading[name] = loading = asyncio.create_task(self._load(name))
            loading.add_done_callback(lambda _: loading.cancelled() or loading.exception())  # its callers may be gone
        return self._loading[name]

    async def _load(self, name: str) -> SpaceRunner:
        try:
            while name in self._busy:
                await asyncio.wait([self._busy[name]])
            if failed := self._failed.get(name):
                await failed.committer.idle()
            runner = SpaceRunner(
                Space(name, self.settings, self.stats[name], BuiltInPrices()), self.store, self._discard, self.clock.lag
            )
            runner.space.set_disk_full(self._disk_is_full)
            await runner.start(self.asleep.get(name))
            runner.space.configure(self.settings)
            self._failed.pop(name, None)
            self.asleep.pop(name, None)
            self.awake[name] = runner
        except OwnedElsewhere:
            for held in (self._failed, self.asleep, self.stats):
                held.pop(name, None)
            raise
        except StoreError:
            self.unsure = True
            raise
        finally:
            self._loading.pop(name, None)
        if runner.is_blank and self._count() > self.settings.limits.spaces:
            await self._make_room(runner)
        return runner

    def _count(self) -> int:
        return len(self.awake) + len(self.asleep) + len(self._failed)

    async def _make_room(self, new: SpaceRunner) -> None:
        """The limit is on making spaces. One that is stored is always served."""
        blank = [runner for runner in self.awake.values() if runner.is_blank and runner.is_quiet and runner is not new]
        others, most = self._count() - len(blank) - 1, self.settings.limits.spaces
        await self._unload(blank if others < most else [*blank, new])
        if others >= most:
            raise Invalid(
                f"there is no room for a new space: there are {others:,} spaces, and limits.spaces is {most:,}"
            )

    def _may_leave(self, runner: SpaceRunner) -> bool:
        is_recoverable = self.store.durable or runner.is_blank
        soon = max(self.settings.limits.idle_space, 2 * WAKE_AHEAD_SECONDS)
        return is_recoverable and runner.is_quiet and runner.space.seconds_to_next_timer() > soon

    async def _unload(self, runners: Collection[SpaceRunner]) -> None:
        blank = [runner.space.name for runner in runners if runner.is_blank]
        for runner in runners:
            self.asleep[runner.space.name] = self.awake.pop(runner.space.name).unload()
        await self.give_away(blank)
        await self.drop_empty([runner.space.name for runner in runners])

    async def drop_empty(self, names: Iterable[str]) -> None:
        """Of these, the sleeping ones that hold nothing and have nothing archived."""
        for name in names:
            if self.is_asleep(name) and (sleeping := self.asleep[name]).is_empty:
                with self._keeping_busy([name]):
                    if not await self.store.browse(name, sleeping.position.revision + 1, 1):
                        await self.store.drop(name, sleeping.position.revision)
                        self._forget(name)

    async def delete(self, runner: SpaceRunner) -> None:
        """Calls that are under way fail, and their retries find a new, empty space."""
        name = runner.space.name
        if self.awake.get(name) is not runner:
            raise Unavailable("the space is being reloaded")
        with self._keeping_busy([name]):
            del self.awake[name]
            runner.unload()
            try:
                await runner.committer.idle()
                await runner.committer.checkpoints.finished()
                await self.store.drop(name, runner.space.world.revision)
            except BaseException:
                self._failed[name] = runner
                raise
            self._forget(name)
        log.info("space %r was deleted", name)

    def _forget(self, name: str) -> None:
        self.asleep.pop(name, None)
        self.stats.pop(name, None)

    async def give_away(self, names: Collection[str]) -> None:
        """Whichever sidecar is next called for one of these takes it."""
        leaving = {name: self.asleep.pop(name) for name in names if name not in self._busy}
        with self._keeping_busy(leaving):
            for name, sleeping in leaving.items():
                self.stats.pop(name, None)
                await sleeping.save_clock(self.store, name)
            await self.store.release(leaving)

    def is_asleep(self, name: str) -> bool:
        return name in self.asleep and name not in self._loading and name not in self._busy

    @contextlib.contextmanager
    def _keeping_busy(self, names: Collection[str]) -> Iterator[None]:
        done = asyncio.get_running_loop().create_future()
        self._busy.update(dict.fromkeys(names, done))
        try:
            yield
        except BaseException:
            self.unsure = True
            raise
        finally:
            for name in names:
                del self._busy[name]
            done.set_result(None)

    def _discard(self, runner: SpaceRunner, error: Exception) -> None:
        self.awake.pop(runner.space.name, None)
        if isinstance(error, Deposed):
            self.unsure = True
        else:
            self._failed[runner.space.name] = runner

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        for runner in self.awake.values():
            runner.space.configure(settings)

    async def reload_failed(self) -> None:
        for name in list(self._failed):
            await self.adopt(name)

    async def tend_idle(self, elapsed: float) -> None:
        unsaved = []
        for name, sleeping in self.asleep.items():
            if sleeping.due - sleeping.clock <= WAKE_AHEAD_SECONDS + elapsed:
                self._start_loading(name)
            sleeping.clock += min(elapsed, sleeping.due - sleeping.clock)  # it waits at the timer for a failing store
            if clock_needs_saving(sleeping.unsaved, sleeping.due - sleeping.clock):
                unsaved.append(name)
        since = time.monotonic() - self.settings.limits.idle_space
        await self._unload(
            [runner for runner in self.awake.values() if runner.called_at < since and self._may_leave(runner)]
        )
        await self._save_clocks(unsaved)
        for runner in [] if self.store.durable else list(self.awake.values()):  # these never sleep
            is_idle = runner.called_at < since and runner.is_quiet and runner.space.is_empty
            if is_idle and not await self.store.browse(runner.space.name, 2**62, 1) and runner.called_at < since:
                await self.delete(runner)

    async def _save_clocks(self, names: Collection[str]) -> None:
        for name in names:
            if self.is_asleep(name):
                with self._keeping_busy([name]):
                    try:
                        await self.asleep[name].save_clock(self.store, name)
                    except StoreError:
                        self._start_loading(name)  # the commit may have landed
                        raise

    def check_disk(self) -> None:
        if (is_full := self.store.is_full()) != self._disk_is_full:
            log.warning("the store's disk is nearly full" if is_full else "the store's disk has room again")
            self._disk_is_full = is_full
            for runner in self.awake.values():
                runner.space.set_disk_full(is_full)

    def concerns(self, only_quotas: bool = False) -> list[Concern]:
        """Those of every space that is held here, and of this sidecar itself."""
        found = list(filter(None, [self.store.concern()]))
        if (count := len(self.stored())) >= NEARLY * (most := self.settings.limits.spaces):
            message = f"limits.spaces is {count / most:.0%} used: {count:,} of {most:,}; `outrider spaces` lists them"
            found.append(Concern(kind="quota", subject="spaces", message=message, used_share=count / most))
        by_space = {name: runner.space.concerns(only_quotas) for name, runner in self.awake.items()}
        for name, sleeping in self.asleep.items():
            present = (it for it in sleeping.concerns if not 0 < it.ends_at <= time.time())
            by_space[name] = [it for it in present if it.kind == "quota" or not only_quotas]
        for name, concerns in by_space.items():
            for concern in concerns:
                concern.space = name
            found += concerns
        return found

    async def stop(self) -> None:
        """Those in use are handed over first."""
        if self._stopping:
            return
        self._stopping = True
        await self.loaded()
        await asyncio.gather(*(runner.stop() for runner in (*self.awake.values(), *self._failed.values())))
        try:
            await self.store.release([*self.awake, *self._failed])
            await self._save_clocks(list(self.asleep))
        except StoreError as error:
            log.error("%s", error)
