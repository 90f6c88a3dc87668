"""Runs the workload against real sidecars while hurting them, and returns what the callers saw."""

import asyncio
import contextlib
import itertools
import signal
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from outrider._transport.local_channel import AsyncLocalChannel
from tests.history import caller, patches, workload
from tests.history.caller import Caller
from tests.history.link import Link
from tests.history.sidecars import PatchedSidecar

CALLERS = 12
# A sidecar that gives no answer for this long, with no fault in force, has failed.
STALL_SECONDS = 60


@dataclass
class Trial:
    """One sidecar on SQLite."""

    kills: int
    seed: int = 0
    # The patches of each life of a sidecar, taken in turn.
    lives: tuple = ((), (patches.slow_disk,), (patches.frequent_checkpoints,))
    calls_between_faults: int = 100
    is_local: bool = False  # callers use the local channel
    history: list = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)

    async def run(self):
        self._random, self._lives = Random(self.seed), itertools.cycle(self.lives)
        async with contextlib.AsyncExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._nodes, channels = [], []
            for sidecar in await self._sidecars(folder, stack):
                stack.callback(sidecar.stop)
                await self._start(sidecar)
                link = await stack.enter_async_context(Link(sidecar.socket))
                path = link.address.removeprefix("unix:")
                channels.append(AsyncLocalChannel(path, "", None) if self.is_local else caller.BareGrpc(link.address))
                stack.push_async_callback(channels[-1].close)
                self._nodes.append((sidecar, link))
            await self._drive(channels, space=folder.name)
        return self.history

    async def _sidecars(self, folder, stack):
        return [PatchedSidecar(folder, config=workload.CONFIG, scheme="local" if self.is_local else "unix")]

    async def _victim(self):
        return self._nodes[0]

    async def _drive(self, channels, space):
        def connect(name):
            return Caller(name, space, self._random.sample(channels, len(channels)), self.history)

        enough = asyncio.Event()
        await workload.prepare(auditor := connect("auditor"))
        async with asyncio.timeout(None) as patience, asyncio.TaskGroup() as group:
            for number in range(CALLERS):
                group.create_task(workload.Agent(connect(f"agent{number}"), Random(self._random.random())).work(enough))
            for fault in self._schedule():
                await self._let_work()
                await fault(*await self._victim())
                self.faults[fault.__name__] += 1
            await self._let_work()
            enough.set()
            patience.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
        started = [exchange.request.id for exchange in self.history if exchange.name == "start_workflow"]
        await workload.audit(auditor, started)

    def _schedule(self):
        others = itertools.cycle((self.lose_replies, self.freeze, self.drop_connections, self.lose_replies))
        for _ in range(self.kills):
            yield next(others)
            yield self._random.choice((self.kill, self.kill_with_replies_lost))

    async def _let_work(self):
        """Counts calls and not seconds, so that each fault meets load however slow the machine."""
        target = len(self.history) + self.calls_between_faults * self._random.uniform(0.5, 1.5)
        async with asyncio.timeout(STALL_SECONDS):
            while len(self.history) < target:
                await asyncio.sleep(0.005)
        await asyncio.sleep(self._random.uniform(0, 0.02))

    def _next_life(self):
        return next(self._lives)

    async def _start(self, sidecar):
        sidecar.patches = self._next_life()
        await asyncio.to_thread(sidecar.start)

    async def kill(self, sidecar, link):
        sidecar.stop(signal.SIGKILL)
        link.cut()
        await self._start(sidecar)

    async def kill_with_replies_lost(self, sidecar, link):
        link.swallows_replies = True
        await asyncio.sleep(self._random.uniform(0.01, 0.05))
        await self.kill(sidecar, link)

    async def freeze(self, sidecar, _):
        sidecar.send(signal.SIGSTOP)
        await asyncio.sleep(1.2 * caller.ATTEMPT_SECONDS)
        sidecar.send(signal.SIGCONT)

    async def drop_connections(self, _, link):
        link.cut()

    async def lose_replies(self, _, link):
        link.swallows_replies = True
        await asyncio.sleep(0.05)
        link.cut()
