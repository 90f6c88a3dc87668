"""The asyncio transport. Concurrent calls are merged into batches on two Pipeline streams."""

import asyncio
import contextlib
import logging
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import grpc

from outrider._transport import batches, common, tracing
from outrider._transport.common import Fields, Lane
from outrider._transport.endpoint import Endpoint
from outrider.errors import OutriderError
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse

# Below this many calls, a second batch costs more than it overlaps.
_WORTH_SPLITTING = 16


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """With loops in several threads, gRPC wakes them all for each event, and those that lose the race log it."""
    lost_race = isinstance(record.exc_info, tuple) and isinstance(record.exc_info[1], BlockingIOError | RuntimeError)
    return not (lost_race and "PollerCompletionQueue._handle_events" in record.getMessage())


logging.getLogger("asyncio").addFilter(_is_worth_logging)


class _ThisThread(threading.local):
    connection: "_Connection | None" = None


class Transport:
    def __init__(self, endpoint: Endpoint, space: str, timeout: float) -> None:
        self.endpoint, self.space, self.timeout = endpoint, space, timeout
        self.closed = False
        self._local = _ThisThread()

    def call(self, name: str, fields: Fields, wait: float = 0) -> Awaitable[Any]:
        connection = self._local.connection
        # Asking which loop is running costs a system call, and one with a batch about to go can only be this one.
        if connection is None or not (connection.will_take and connection.loop.is_running()):
            connection = self._connect()
        deadline = time.monotonic() + self.timeout
        if tracing.MODULE in sys.modules:
            fields = tracing.with_current_span(fields)
        if wait or name not in connection.queue.merged:
            return connection.alone(name, fields, deadline + wait, wait)
        promise = connection.loop.create_future()
        connection.queue.calls.append((name, fields, promise, deadline))
        if connection.idle_lanes and not connection.will_take:
            connection.start_sender()
        return promise

    async def call_many(self, calls: list[tuple[str, Fields]]) -> list[Any]:
        """Each call's response or error. They are sent together, and keep their order if they fit one batch."""
        if not calls:
            return []
        connection, pending = self._connect(), batches.together(calls, time.monotonic() + self.timeout)
        connection.queue.calls.extend(pending)
        if connection.idle_lanes and not connection.will_take:
            connection.start_sender()
        try:
            for name, fields, outcome, deadline in pending:
                while outcome.value is None:
                    await connection.answered.wait()
                if outcome.value is batches.SEND_ALONE:
                    try:
                        outcome.value = await connection.alone(name, fields, deadline, 0)
                    except OutriderError as error:
                        outcome.value = error
        except asyncio.CancelledError as cancelled:
            batches.fail(pending, cancelled)  # so that those still queued are not sent
            raise
        return [outcome.value for _, _, outcome, _ in pending]

    def _connect(self) -> "_Connection":
        if self.closed:
            raise OutriderError("this client is closed")
        # A channel belongs to the loop that made it.
        if self._local.connection is None or self._local.connection.loop is not asyncio.get_running_loop():
            self._local.connection = _Connection(self.endpoint, self.space)
        return self._local.connection

    async def close(self) -> None:
        self.closed = True
        connection, self._local.connection = self._local.connection, None
        if connection and connection.loop is asyncio.get_running_loop():
            await connection.close()


class _Connection:
    def __init__(self, endpoint: Endpoint, space: str) -> None:
        self.loop = asyncio.get_running_loop()
        self.queue = batches.Queue(space)
        self.idle_lanes = [Lane() for _ in range(batches.BATCHES_IN_FLIGHT)]
        # How many senders are about to look at the queue.
        self.will_take = 0
        self.answered = asyncio.Event()  # pulses after each batch
        self._in_flight = 0
        self._endpoint = endpoint
        self._closed = False
        self._spare_lanes: list[Lane] = []
        self._senders: set[asyncio.Task[None]] = set()
        self._channel = endpoint.channel(grpc.aio)
        self._batch: Callable[..., Awaitable[BatchResponse]] = self._channel.unary_unary(
            batches.BATCH, BatchRequest.SerializeToString, BatchResponse.FromString
        )
        self._pipeline = self._channel.stream_stream(
            batches.PIPELINE, BatchRequest.SerializeToString, BatchResponse.FromString
        )

    async def alone(self, name: str, fields: Fields, deadline: float, wait: float) -> Any:
        method, request = common.METHODS[name], common.build(name, self.queue.space, fields, wait)
        metadata = self._endpoint.metadata(tracing.parent_of(fields))
        rpc = self._channel.unary_unary(
            method.path, method.request_type.SerializeToString, method.response_type.FromString
        )
        lane = self._spare_lanes.pop() if self._spare_lanes else Lane()
        if method.writes:
            lane.stamp(request)
        cause = None
        try:
            for timeout in common.attempts(request, method.writes, deadline, wait):
                if self._closed:
                    break
                try:
                    return common.outcome(name, await rpc(request, timeout=timeout, metadata=metadata))
                except grpc.aio.AioRpcError as error:
                    cause = common.passing_cause(error, cause)
                except asyncio.CancelledError:
                    # Closing the channel cancels its calls, which is not the caller's own cancellation.
                    if not self._closed or (task := asyncio.current_task()) is None or task.cancelling():
                        raise
                await asyncio.sleep(common.RETRY_PAUSE)
            raise common.unavailable(self._endpoint.address, "the client was closed" if self._closed else cause)
        finally:
            self._spare_lanes.append(lane)

    def start_sender(self) -> None:
        self.will_take += 1
        self._start(self._send_all(self.idle_lanes.pop()))

    def _pulse(self) -> None:
        self.answered.set()
        self.answered.clear()

    def _start(self, sending: Coroutine[Any, Any, None]) -> None:
        sender = self.loop.create_task(sending)
        self._senders.add(sender)
        sender.add_done_callback(self._senders.discard)

    async def _send_alone(self, pending: batches.Pending) -> None:
        name, fields, promise, deadline = pending
        try:
            response = await self.alone(name, fields, deadline, 0)
            if not promise.done():
                promise.set_result(response)
        except (OutriderError, asyncio.CancelledError) as error:
            batches.fail([pending], error)

    async def _send_all(self, lane: Lane) -> None:
        queue = self.queue
        try:
            while True:
                self.will_take -= 1
                if not queue.calls:
                    return
                load = len(queue.calls) + self._in_flight
                # Halves let callers run while the sidecar works. One caller's own batch leaves nobody to run.
                whole = load < _WORTH_SPLITTING or type(queue.calls[0][2]) is batches.Outcome
                batch, taken = queue.take(load if whole else (load + 1) // 2)
                if queue.calls and self.idle_lanes and not self.will_take:
                    self.start_sender()
                self._in_flight += len(taken)
                try:
                    if taken:
                        for pending in queue.answer(taken, await self._exchange(lane, batch, taken[0][3])):
                            self._start(self._send_alone(pending))
                except BaseException as error:
                    batches.fail(taken, error)
                    if not isinstance(error, Exception):
                        raise
                finally:
                    self._in_flight -= len(taken)
                    self._pulse()
                self.will_take += 1
                await asyncio.sleep(0)  # those just answered make their next calls
        finally:
            self.idle_lanes.append(lane)

    async def _exchange(self, lane: Lane, batch: BatchRequest, deadline: float) -> BatchResponse:
        lane.stamp(batch)
        cause = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                while True:
                    stream, lane.stream = lane.stream or self._pipeline(metadata=self._endpoint.metadata()), None
                    try:
                        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                            await stream.write(batch)
                            if isinstance(response := await stream.read(), BatchResponse):
                                lane.stream = stream
                                return response
                        code, cause = await stream.code(), await stream.details()
                    finally:
                        if lane.stream is None:
                            stream.cancel()
                    batch.serial.resent = True
                    # gRPC reports a write to a broken stream as INTERNAL, whatever broke it.
                    if code != grpc.StatusCode.INTERNAL or "Internal error from Core" not in (cause or ""):
                        common.raise_unless_passing(code, cause)
                    else:
                        try:  # a unary call is told the real cause, such as a bad token
                            return await self._batch(batch, metadata=self._endpoint.metadata())
                        except grpc.aio.AioRpcError as error:
                            cause = common.passing_cause(error, cause)
                    await asyncio.sleep(common.RETRY_PAUSE)
        raise common.unavailable(self._endpoint.address, cause)

    async def close(self) -> None:
        self._closed = True
        for sender in self._senders:
            sender.cancel()
        await asyncio.gather(*self._senders, return_exceptions=True)
        batches.fail(list(self.queue.calls), OutriderError("this client was closed before the call was sent"))
        self._pulse()
        await self._channel.close()
