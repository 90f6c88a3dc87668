"""The threaded transport. It has no threads of its own: whichever caller is free sends the batch for all who wait."""

import os
import threading
import time
from collections.abc import Sequence
from typing import Any

from outrider._coroutines import awaitable, run
from outrider._transport import batches, tracing
from outrider._transport.channel import Connector
from outrider._transport.methods import BATCH_METHOD, Fields
from outrider._transport.retries import Retrier
from outrider.errors import OutriderError


class Transport:
    def __init__(self, connector: Connector, space: str, timeout: float) -> None:
        self.connector, self.space, self.timeout = connector, space, timeout
        self.closed = False
        self._connection: _Connection | None = None
        self._connecting = threading.Lock()

    def call(self, name: str, fields: Fields, wait: float = 0) -> Any:
        connection, deadline = self._connect(), time.monotonic() + self.timeout
        fields = tracing.with_current_span(fields)
        if not wait and name in connection.queue.merged:
            connection.merge([(name, fields, outcome := batches.Single(), deadline)])
            if isinstance(outcome.value, BaseException):
                raise outcome.value
            if outcome.value is not batches.SEND_ALONE:
                return outcome.value
        return run(connection.retrier.call(name, fields, deadline, wait))

    def call_alone(self, name: str, fields: Fields) -> Any:
        """For a request that may not be in a batch, though others of its method may."""
        return run(
            self._connect().retrier.call(name, tracing.with_current_span(fields), time.monotonic() + self.timeout)
        )

    def call_many(self, calls: list[tuple[str, Fields]]) -> list[Any]:
        """Each call's response or error. They are sent together, and keep their order if they fit one batch."""
        connection = self._connect()
        connection.merge(group := batches.grouped(calls, time.monotonic() + self.timeout))
        return run(connection.retrier.outcomes(group))

    def _connect(self) -> "_Connection":
        if (connection := self._connection) and connection.pid == os.getpid() and not self.closed:
            return connection
        with self._connecting:
            if self.closed:
                raise OutriderError("this client is closed")
            # A forked child must share neither its parent's channel nor its lanes.
            if self._connection is None or self._connection.pid != os.getpid():
                self._connection = _Connection(self.connector, self.space)
            return self._connection

    def close(self) -> None:
        with self._connecting:
            self.closed = True
            if self._connection and self._connection.pid == os.getpid():
                self._connection.retrier.closed = True
                self._connection.channel.close()


class _Connection:
    def __init__(self, connector: Connector, space: str) -> None:
        self.pid = os.getpid()
        self.channel = connector.open_blocking()
        self.queue = batches.Queue(space)
        self.retrier = Retrier(connector.address, space, awaitable(self.channel.send), awaitable(time.sleep))
        self._changed = threading.Condition()
        self._senders = 0

    def merge(self, calls: Sequence[batches.Pending]) -> None:
        """Returns once each call has its outcome."""
        with self._changed:
            self.queue.calls.extend(calls)
            try:
                for _, _, promise, _ in calls:
                    while not promise.done():
                        if self.queue.calls and self._senders < batches.BATCHES_IN_FLIGHT:
                            self._send_batch()
                        else:
                            self._changed.wait()
            except BaseException as interruption:
                batches.fail(calls, interruption)  # so that nobody sends them later
                raise

    def _send_batch(self) -> None:
        batch, taken = self.queue.take(batches.BATCH_CALLS)
        if not taken:
            self._changed.notify_all()  # the calls that could not be sent have been given their errors
            return
        self._senders += 1
        try:
            self._changed.release()
            try:
                response = run(self.retrier.deliver(BATCH_METHOD, batch, taken[0][3]))
            finally:
                self._changed.acquire()
            for _, _, promise, _ in self.queue.answer(taken, response):
                promise.set_result(batches.SEND_ALONE)
        except BaseException as error:
            batches.pass_on(taken, error)
        finally:
            self._senders -= 1
            self._changed.notify_all()
