"""The adapters' own connection to a sidecar: quick to give up, and with a thread that keeps its holds.

It is apart from the user's client, so that either kind of handle serves sync and async runs, with a short timeout.
"""

import asyncio
import atexit
import contextlib
import gc
import logging
import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from outrider import _coroutines, _wire
from outrider._transport import aio
from outrider._transport import blocking as threaded
from outrider._transport.channel import Connector
from outrider._transport.methods import Fields
from outrider.adapters._shared.memory import Recent, TaskMemory
from outrider.errors import OutriderError, Refused, Unavailable

log = logging.getLogger("outrider.adapters")

HOLD_SECONDS = 60.0
_TICK_SECONDS = 0.5
_IDLE_TICKS = 60
_UNREAD_SECONDS = 2.0
_MOST_TASKS = _MOST_DEBTS = 10_000


@dataclass(eq=False, slots=True)
class Hold:
    """`asked` is a reservation whose answer never came. Its `request_id` finds the hold, if there is one."""

    task: TaskMemory
    caller: Fields
    id: int | None = None
    asked: Fields | None = None
    renewed: float = field(default_factory=time.monotonic)
    unread_since: float = math.inf  # when the caller of a stream last took from it
    swept: bool = False


class Link:
    """Stands in for the async transport. With `blocks`, its calls block and never suspend."""

    def __init__(self, sidecar: "Sidecar", blocks: bool) -> None:
        self._sidecar, self._blocks = sidecar, blocks
        self.timeout = sidecar.timeout

    async def call(self, name: str, fields: Fields, wait: float = 0) -> Any:
        return await self._send("call", name, fields, wait)

    async def _send(self, method: str, *arguments: Any) -> Any:
        sidecar = self._sidecar
        if outage := sidecar.outage:
            sidecar.keep()
            raise Unavailable(outage)
        try:
            if self._blocks:
                return getattr(sidecar.threaded, method)(*arguments)
            return await getattr(sidecar.aio, method)(*arguments)
        except Unavailable as error:
            sidecar.went_down(error)
            raise

    async def call_many(self, task: TaskMemory, calls: list[tuple[str, Fields]]) -> list[Any]:
        """Each call's response or error. They share a batch, which first opens the task if that is still to do."""
        if not calls:
            return []
        task.sidecar, openings = self._sidecar, task.openings
        try:
            outcomes: list[Any] = await self._send("call_many", [*(("open_task", it) for it in openings), *calls])
        except OutriderError as error:
            return [error] * len(calls)
        if down := next((outcome for outcome in outcomes if isinstance(outcome, Unavailable)), None):
            self._sidecar.went_down(down)
        if openings:
            opened, outcomes = outcomes[: len(openings)], outcomes[len(openings) :]
            is_missing = [reason_of(outcome) == "unknown_task" for outcome in outcomes]
            task.openings = openings if down or any(is_missing) else ()
            # Why it could not be opened says more than that it does not exist.
            if failure := next((it for it in opened if isinstance(it, OutriderError)), None):
                outcomes = [failure if missing else it for missing, it in zip(is_missing, outcomes, strict=True)]
        return outcomes

    async def report(self, task: TaskMemory, reports: Sequence[Fields]) -> list[Any]:
        return await self.call_many(task, _sends(reports))

    async def sleep(self, seconds: float) -> None:
        if self._blocks:
            time.sleep(seconds)
        else:
            await asyncio.sleep(seconds)

    async def reserve(
        self, hold: Hold, amounts: Fields, reports: Sequence[Fields], wait: float
    ) -> tuple[Any, list[Any]]:
        """Returns its response or error, and those of `reports`, which go before it. One that waits has none."""
        request = {"request_id": os.urandom(8).hex(), "ttl_seconds": HOLD_SECONDS, **amounts, **hold.caller}
        hold.asked = None if self._sidecar.outage else request
        outcomes: list[Any] = []
        try:
            if wait:
                reserved = await self.call("reserve", request, wait)
            else:
                *outcomes, reserved = await self.call_many(hold.task, [*_sends(reports), ("reserve", request)])
        except OutriderError as error:
            reserved = error
        if not isinstance(reserved, Unavailable):
            hold.asked = None
        if not isinstance(reserved, OutriderError):
            hold.id, hold.renewed = reserved.hold, time.monotonic()
        return reserved, outcomes

    async def end(self, hold: Hold, usage: Fields | None, reports: Sequence[Fields]) -> tuple[Any, list[Any]]:
        """Settles, or releases if there is no usage. Returns its outcome, and those of `reports`, which go with it."""
        if hold.id is None and hold.asked:
            (found,) = await self.call_many(hold.task, [("reserve", hold.asked)])
            if isinstance(found, Unavailable):
                return found, await self.report(hold.task, reports)
            hold.id, hold.asked = None if isinstance(found, OutriderError) else found.hold, None
        if hold.id is not None:
            ending = "settle" if usage else "release_hold", {"hold": hold.id, **(usage or {}), **hold.caller}
        elif usage:
            usage.setdefault("request_id", os.urandom(8).hex())  # it is sent again if no answer comes
            ending = "settle", {"unheld": True, **usage, **hold.caller}
        else:
            return None, await self.report(hold.task, reports)
        ended, *outcomes = await self.call_many(hold.task, [ending, *_sends(reports)])
        return ended, outcomes


def _sends(reports: Sequence[Fields]) -> list[tuple[str, Fields]]:
    return [("send", fields) for fields in reports]


def reason_of(outcome: Any) -> str:
    """Why a call was refused, or "" if it was not. A send's refusal is part of its response."""
    if isinstance(outcome, OutriderError):
        return outcome.reason if isinstance(outcome, Refused) else ""
    return _wire.refusal(outcome.refusal).reason if outcome.HasField("refusal") else ""


class Sidecar:
    def __init__(self, connector: Connector, space: str, timeout: float) -> None:
        self.timeout = timeout
        self.threaded = threaded.Transport(connector, space, timeout)
        self.aio = aio.Transport(connector, space, timeout)
        self.links = {blocks: Link(self, blocks) for blocks in (False, True)}
        self.outage = ""
        self._complaints: Recent[str, None] = Recent()
        self.forget()

    def forget(self) -> None:
        """A forked child has neither its parent's thread nor its calls."""
        self._holds: set[Hold] = set()
        self._debts: deque[Callable[[], Awaitable[object]]] = deque(maxlen=_MOST_DEBTS)
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._state, self._paying = threading.RLock(), threading.Lock()
        self._keeping = False

    def complain(self, message: str) -> None:
        if message not in self._complaints:
            self._complaints[message] = None
            log.warning("%s", message)

    def went_down(self, error: Unavailable) -> None:
        if not self.outage:
            log.warning("Outrider is unavailable: %s", error)
        self.outage = str(error)
        self.keep()

    def renew(self, hold: Hold) -> None:
        self._holds.add(hold)
        self.keep()

    async def end(self, hold: Hold, usage: Fields | None, blocks: bool, reports: Sequence[Fields] = ()) -> list[Any]:
        """Returns the outcomes of `reports`. It never fails a run: a hold that cannot be ended now is ended later."""
        self._holds.discard(hold)
        try:
            ended, outcomes = await self.links[blocks].end(hold, usage, reports)
        except BaseException:
            self.end_later(hold, usage)
            raise
        if isinstance(ended, Unavailable):
            self.end_later(hold, usage)
        elif isinstance(ended, OutriderError):
            self.complain(f"Outrider did not record a model call: {ended}")
        return outcomes

    def end_later(self, hold: Hold, usage: Fields | None) -> None:
        """Makes no call, so it is safe during a cancellation or a garbage collection."""
        self._holds.discard(hold)
        self._owe(lambda: self.end(hold, usage, True))

    def end_task_later(self, task: TaskMemory, method: str, fields: Fields) -> None:
        """Keeps no request waiting. A settlement that has to be sent again may land after it, and still counts."""

        async def end() -> None:
            (ended,) = await self.links[True].call_many(task, [(method, {"task": task.id, **fields})])
            if isinstance(ended, Unavailable):
                self._owe(end)

        self._owe(end)

    def _owe(self, debt: Callable[[], Awaitable[object]]) -> None:
        self._debts.append(debt)
        self.keep()
        if not self.outage:
            self._wake.put(None)

    def keep(self) -> None:
        with self._state:
            if not self._keeping:
                self._keeping = True
                threading.Thread(target=self._keep, name="outrider-holds", daemon=True).start()

    def _keep(self) -> None:
        idle = 0
        while True:
            with contextlib.suppress(queue.Empty):
                self._wake.get(timeout=_TICK_SECONDS)
            if self.outage:
                self._probe()
            self._renew_due()
            self._sweep()
            self.pay()
            with self._state:
                idle = 0 if self._holds or self._debts or self.outage else idle + 1
                if idle > _IDLE_TICKS:
                    self._keeping = False
                    return

    def _probe(self) -> None:
        try:
            self.threaded.call("get", {"key": "outrider/probe"})
        except Unavailable:
            return
        except OutriderError:
            pass  # any answer shows that it is there
        self.outage = ""
        log.warning("Outrider is available again")

    def _renew_due(self) -> None:
        for hold in self._holds.copy():
            if time.monotonic() - hold.renewed > HOLD_SECONDS / 3:
                try:
                    _coroutines.run(self.links[True].call("renew_hold", {"hold": hold.id, **hold.caller}))
                    hold.renewed = time.monotonic()
                except Unavailable:
                    return
                except OutriderError:
                    self._holds.discard(hold)

    def _sweep(self) -> None:
        """A stream that was dropped unclosed is in a reference cycle, and would keep its hold until a collection."""
        latest = time.monotonic() - _UNREAD_SECONDS
        if unread := [hold for hold in self._holds.copy() if hold.unread_since < latest and not hold.swept]:
            for hold in unread:
                hold.swept = True
            gc.collect()

    def pay(self) -> None:
        if not self.outage:
            with self._paying:
                while self._debts and not self.outage:
                    _coroutines.run(self._debts.popleft()())


_sidecars: Recent[tuple[object, ...], Sidecar] = Recent()
_memories: Recent[tuple[str, str, str], TaskMemory] = Recent(_MOST_TASKS)


def sidecar_of(transport: aio.Transport | threaded.Transport, timeout: float) -> Sidecar:
    """One for all clients of a space, so that a guard for each request costs no connection."""
    key = (transport.connector, transport.space, timeout)
    _sidecars[key] = sidecar = _sidecars.get(key) or Sidecar(*key)
    return sidecar


def memory_of(transport: aio.Transport | threaded.Transport, task: str) -> TaskMemory:
    key = (transport.connector.address, transport.space, task)
    _memories[key] = memory = _memories.get(key) or TaskMemory(task)
    return memory


@atexit.register
def _pay_all() -> None:
    for sidecar in list(_sidecars.values()):
        sidecar.pay()


def _forget_all() -> None:
    for sidecar in _sidecars.values():
        sidecar.forget()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_forget_all)
