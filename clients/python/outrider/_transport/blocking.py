"""The threaded transport. It has no threads of its own: whichever caller is free sends the batch for all who wait."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import grpc

from outrider._transport import batches, common, tracing
from outrider._transport.common import Fields, Lane
from outrider._transport.endpoint import Endpoint, Metadata
from outrider.errors import OutriderError
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_RECONNECT_SECONDS = 1.0


class Transport:
    def __init__(self, endpoint: Endpoint, space: str, timeout: float) -> None:
        self.endpoint, self.space, self.timeout = endpoint, space, timeout
        self.closed = False
        self._connection: _Connection | None = None
        self._connecting = threading.Lock()

    def call(self, name: str, fields: Fields, wait: float = 0) -> Any:
        connection = self._connect()
        deadline = time.monotonic() + self.timeout
        if tracing.MODULE in sys.modules:
            fields = tracing.with_current_span(fields)
        if not wait and name in connection.queue.merged:
            promise: Future[Any] = Future()
            connection.merge([(name, fields, promise, deadline)])
            if (response := promise.result()) is not batches.SEND_ALONE:
                return response
        return connection.alone(name, fields, deadline + wait, wait)

    def call_many(self, calls: list[tuple[str, Fields]]) -> list[Any]:
        """Each call's response or error. They are sent together, and keep their order if they fit one batch."""
        connection, pending = self._connect(), batches.together(calls, time.monotonic() + self.timeout)
        connection.merge(pending)
        for name, fields, outcome, deadline in pending:
            if outcome.value is batches.SEND_ALONE:
                try:
                    outcome.value = connection.alone(name, fields, deadline, 0)
                except OutriderError as error:
                    outcome.value = error
        return [outcome.value for _, _, outcome, _ in pending]

    def _connect(self) -> "_Connection":
        with self._connecting:
            if self.closed:
                raise OutriderError("this client is closed")
            # A forked child must share neither its parent's channel nor its lanes.
            if self._connection is None or self._connection.pid != os.getpid():
                self._connection = _Connection(self.endpoint, self.space)
            return self._connection

    def close(self) -> None:
        with self._connecting:
            self.closed = True
            if self._connection and self._connection.pid == os.getpid():
                self._connection.close()


class _Connection:
    def __init__(self, endpoint: Endpoint, space: str) -> None:
        self.pid = os.getpid()
        self._endpoint = endpoint
        self._closed = False
        self.queue = batches.Queue(space)
        self._changed = threading.Condition()
        self._senders = 0
        self._spare_lanes: list[Lane] = []
        self._channel = endpoint.channel(grpc)
        self._batch = self._channel.unary_unary(batches.BATCH, BatchRequest.SerializeToString, BatchResponse.FromString)

    def alone(self, name: str, fields: Fields, deadline: float, wait: float) -> Any:
        method, request = common.METHODS[name], common.build(name, self.queue.space, fields, wait)
        metadata = self._endpoint.metadata(tracing.parent_of(fields))
        rpc = self._channel.unary_unary(
            method.path, method.request_type.SerializeToString, method.response_type.FromString
        )
        return common.outcome(name, self._exchange(rpc, request, metadata, method.writes, deadline, wait))

    def merge(self, calls: Sequence[batches.Pending]) -> None:
        """Returns once each call has its outcome."""
        with self._changed:
            self.queue.calls.extend(calls)
            try:
                while not all(promise.done() for _, _, promise, _ in calls):
                    if self.queue.calls and self._senders < batches.BATCHES_IN_FLIGHT:
                        self._send_batch()
                    else:
                        self._changed.wait()
            except BaseException as interruption:
                batches.fail(calls, interruption)  # so that nobody sends them later
                raise

    def _send_batch(self) -> None:
        batch, taken = self.queue.take(batches.BATCH_CALLS)
        self._senders += 1
        try:
            self._changed.release()
            try:
                metadata = self._endpoint.metadata()
                response = self._exchange(self._batch, batch, metadata, True, taken[0][3]) if taken else BatchResponse()
            finally:
                self._changed.acquire()
            for _, _, promise, _ in self.queue.answer(taken, response):
                promise.set_result(batches.SEND_ALONE)
        except BaseException as error:
            batches.fail(taken, error)
            if not isinstance(error, Exception):
                raise
        finally:
            self._senders -= 1
            self._changed.notify_all()

    def _exchange(
        self, rpc: Any, request: Any, metadata: Metadata | None, writes: bool, deadline: float, wait: float = 0
    ) -> Any:
        with self._changed:
            lane = self._spare_lanes.pop() if self._spare_lanes else Lane()
        if writes:
            lane.stamp(request)
        cause = None
        try:
            for timeout in common.attempts(request, writes, deadline, wait):
                if self._closed:
                    break
                try:
                    return rpc(request, timeout=timeout, metadata=metadata)
                except grpc.RpcError as error:
                    cause = common.passing_cause(error, cause)
                except ValueError:  # what gRPC raises on a closed channel
                    if not self._closed:
                        raise
                self._pause(deadline)
            raise common.unavailable(self._endpoint.address, "the client was closed" if self._closed else cause)
        finally:
            self._spare_lanes.append(lane)

    def _pause(self, deadline: float) -> None:
        """Older gRPC finishes reconnecting only while a call waits for that, and ours fail at once, with the cause."""
        time.sleep(common.RETRY_PAUSE)
        patience = min(max(deadline - time.monotonic(), 0), _RECONNECT_SECONDS)
        with contextlib.suppress(grpc.RpcError, ValueError):
            self._channel.unary_unary(_HEALTH_CHECK)(b"", timeout=patience, wait_for_ready=True)

    def close(self) -> None:
        self._closed = True
        self._channel.close()
