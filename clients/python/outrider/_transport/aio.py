"""The asyncio transport. Calls made in the same turn of the loop queue up, and a sender task takes them as a batch."""

import asyncio
import contextlib
import sys
import threading
import time
from collections.abc import Awaitable, Coroutine
from typing import Any

from outrider._transport import batches, tracing
from outrider._transport.channel import Connector
from outrider._transport.grants import GRANTS
from outrider._transport.methods import BATCH_METHOD, Fields
from outrider._transport.retries import Retrier
from outrider.errors import OutriderError

_LAST_GIVE_BACK_SECONDS = 2.0


class _ThisThread(threading.local):
    connection: "_Connection | None" = None


class Transport:
    def __init__(self, connector: Connector, space: str, timeout: float) -> None:
        self.connector, self.space, self.timeout = connector, space, timeout
        self.closed = False
        self._local = _ThisThread()

    def call(self, name: str, fields: Fields, wait: float = 0) -> Awaitable[Any]:
        connection = self._local.connection
        # Asking which loop is running costs a system call. A running loop with a batch about to go must be this one.
        if connection is None or not (connection.ready_senders and connection.loop.is_running()):
            connection = self._connect()
        deadline = time.monotonic() + self.timeout
        if tracing.MODULE in sys.modules:
            fields = tracing.with_current_span(fields)
        if wait or name not in connection.queue.merged:
            return connection.retrier.call(name, fields, deadline, wait)
        promise = connection.loop.create_future()
        connection.queue.calls.append((name, fields, promise, deadline))
        if not connection.ready_senders:
            connection.start_sender()
        return connection.granted(name, fields, promise) if name in GRANTS else promise

    async def call_alone(self, name: str, fields: Fields) -> Any:
        """For a request that may not be in a batch, though others of its method may."""
        return await self._connect().retrier.call(
            name, tracing.with_current_span(fields), time.monotonic() + self.timeout
        )

    async def call_many(self, calls: list[tuple[str, Fields]]) -> list[Any]:
        """Each call's response or error. They are sent together, and keep their order if they fit one batch."""
        if not calls:
            return []
        connection = self._connect()
        group = batches.grouped(calls, time.monotonic() + self.timeout)
        connection.queue.calls.extend(group)
        connection.start_sender()
        try:
            for _, _, outcome, _ in group:
                while not outcome.done():
                    await connection.answered.wait()
        except asyncio.CancelledError as cancelled:
            batches.fail(group, cancelled)  # so that those still queued are not sent
            raise
        return await connection.retrier.outcomes(group)

    def _connect(self) -> "_Connection":
        if self.closed:
            raise OutriderError("this client is closed")
        # A channel belongs to the loop that made it.
        connection = self._local.connection
        if connection is None or connection.loop is not asyncio.get_running_loop():
            connection = self._local.connection = _Connection(self.connector, self.space)
        return connection

    async def close(self) -> None:
        self.closed = True
        connection, self._local.connection = self._local.connection, None
        if connection and connection.loop is asyncio.get_running_loop():
            await connection.close()


class _Connection:
    def __init__(self, connector: Connector, space: str) -> None:
        self.loop = asyncio.get_running_loop()
        self._channel = connector.open_async()
        self.queue = batches.Queue(space)
        self.retrier = Retrier(connector.address, space, self._channel.send, asyncio.sleep)
        self.retrier.on_abandoned = self._follow_abandoned
        self._is_owing = False  # a grant has been abandoned, and may still have to be given back
        self.answered = asyncio.Event()  # set for an instant after each batch
        self.ready_senders = 0  # those of the senders that are about to look at the queue
        self._senders = self._calls_in_flight = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def granted(self, name: str, fields: Fields, promise: asyncio.Future[Any]) -> Any:
        """A caller can be cancelled after its answer has come, and before it has run again."""
        try:
            return await promise
        except asyncio.CancelledError:
            self._is_owing = True
            if not promise.cancelled() and promise.done() and not promise.exception():
                self.queue.give_back(name, fields, promise.result())
                self.start_sender()
            raise

    def _follow_abandoned(self, name: str, fields: Fields, request: Any) -> None:
        async def give_back() -> None:
            with contextlib.suppress(OutriderError):
                response = await self.retrier.outcome_of(name, request, time.monotonic() + batches.GIVE_BACK_SECONDS)
                self.queue.give_back(name, fields, response)
                self.start_sender()

        self._is_owing = True
        self._start(give_back())

    def start_sender(self) -> None:
        """Does nothing if a sender is about to take the queued calls, or there are enough senders already."""
        if self.queue.calls and not self.ready_senders and self._senders < batches.BATCHES_IN_FLIGHT:
            self.ready_senders += 1
            self._senders += 1
            self._start(self._send_all())

    def _announce_answers(self) -> None:
        self.answered.set()
        self.answered.clear()

    def _start(self, sending: Coroutine[Any, Any, None]) -> None:
        task = self.loop.create_task(sending)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _send_alone(self, pending: batches.Pending) -> None:
        try:
            await self.retrier.complete(pending)
        except BaseException as error:
            batches.pass_on([pending], error)

    async def _send_all(self) -> None:
        queue = self.queue
        try:
            while True:
                self.ready_senders -= 1
                if not queue.calls:
                    return
                batch, taken = queue.take(queue.overlapping_share(self._calls_in_flight))
                self.start_sender()
                self._calls_in_flight += len(taken)
                try:
                    if taken:
                        response = await self.retrier.deliver(BATCH_METHOD, batch, taken[0][3])
                        for pending in queue.answer(taken, response):
                            self._start(self._send_alone(pending))
                except BaseException as error:
                    batches.pass_on(taken, error)
                finally:
                    self._calls_in_flight -= len(taken)
                    self._announce_answers()
                self.ready_senders += 1
                await asyncio.sleep(0)  # lets the callers who were just answered make their next calls
        finally:
            self._senders -= 1

    async def close(self) -> None:
        deadline = time.monotonic() + _LAST_GIVE_BACK_SECONDS
        while self._is_owing and self._tasks and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait(self._tasks, timeout=left)
        self.retrier.closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        batches.fail(list(self.queue.calls), OutriderError("this client was closed before the call was sent"))
        self._announce_answers()
        await self._channel.close()
