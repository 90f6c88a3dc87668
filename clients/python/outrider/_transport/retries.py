"""Sending a request until it is answered or its deadline passes, without its ever taking effect twice.

A write is stamped with a lane's name and the lane's next number. A lane carries one request at a time and the sidecar
keeps its last reply, so a repeated request gets that reply and is not applied again.

The loop does no I/O itself. It awaits the `send` and `sleep` that it is given, and the blocking client's never suspend.
"""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from outrider._transport import batches, methods, tracing
from outrider._transport.channel import ChannelError
from outrider._transport.grants import GRANTS
from outrider.errors import AccessDenied, InvalidCall, OutriderError, Unavailable

_PAUSE_SECONDS = 0.05
# gRPC mistakes a far longer timeout for one that has already passed, and the call would be retried for ever.
_LONGEST_TIMEOUT = 1e8
_WORTH_RETRYING = ("UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED")
_ERRORS = {
    "UNAUTHENTICATED": AccessDenied,
    "PERMISSION_DENIED": AccessDenied,
    "INVALID_ARGUMENT": InvalidCall,
    "RESOURCE_EXHAUSTED": InvalidCall,
}

Send = Callable[[str, bytes, float, str], Awaitable[bytes]]


class Retrier:
    def __init__(self, address: str, space: str, send: Send, sleep: Callable[[float], Awaitable[None]]) -> None:
        self.closed = False
        # It is given a grant's request that was cancelled in flight, and takes over the request's lane.
        self.on_abandoned: Callable[[str, methods.Fields, Any], None] | None = None
        self._address, self._space, self._send, self._sleep = address, space, send, sleep
        self._idle_lanes: list[tuple[str, int]] = []

    async def call(self, name: str, fields: methods.Fields, deadline: float, wait: float = 0) -> Any:
        """Makes one call outside any batch. Its `wait` comes on top of its deadline."""
        request = methods.build(name, self._space, fields, wait)
        deadline += wait
        try:
            response = await self.deliver(methods.METHODS[name], request, deadline, wait, tracing.parent_of(fields))
        except asyncio.CancelledError:
            if self.on_abandoned and name in GRANTS and not self.closed:
                self._idle_lanes.remove((request.serial.lane, request.serial.number))
                self.on_abandoned(name, fields, request)
            raise
        if refused := methods.refusal_in(name, response):
            raise refused
        return response

    async def complete(self, pending: batches.Pending) -> None:
        """Makes a call that no batch would take, and gives its response or error to its promise."""
        name, fields, promise, deadline = pending
        try:
            response = await self.call(name, fields, deadline)
        except OutriderError as error:
            if not promise.done():
                promise.set_exception(error)
        else:
            if not promise.done():
                promise.set_result(response)

    async def outcomes(self, calls: Sequence[batches.Grouped]) -> list[Any]:
        """Each call's response or error, after making in order those that no batch would take."""
        for pending in calls:
            if pending[2].value is batches.SEND_ALONE:
                pending[2].value = None
                await self.complete(pending)
        return [outcome.value for _, _, outcome, _ in calls]

    async def outcome_of(self, name: str, request: Any, deadline: float) -> Any:
        """Sends a request again without its wait. That gets its reply if it took effect, and else settles it now."""
        request.serial.resent, request.wait_seconds = True, 0
        return await self._repeat(
            methods.METHODS[name], request, (request.serial.lane, request.serial.number), deadline
        )

    def deliver(
        self, method: methods.Method, request: Any, deadline: float, wait: float = 0, traceparent: str = ""
    ) -> Coroutine[Any, Any, Any]:
        try:
            lane, number = self._idle_lanes.pop()
        except IndexError:
            lane, number = os.urandom(12).hex(), 0
        if method.writes:
            request.serial.lane, request.serial.number = lane, (number := number + 1)
        return self._repeat(method, request, (lane, number), deadline, wait, traceparent)

    async def _repeat(
        self,
        method: methods.Method,
        request: Any,
        lane: tuple[str, int],
        deadline: float,
        wait: float = 0,
        traceparent: str = "",
    ) -> Any:
        cause, wait_until = "", time.monotonic() + wait
        try:
            while not self.closed and (left := min(deadline - time.monotonic(), _LONGEST_TIMEOUT)) > 0:
                try:
                    reply = await self._send(method.path, request.SerializeToString(), left, traceparent)
                    return method.response_type.FromString(reply)
                except DecodeError as error:
                    raise OutriderError(f"the reply from {self._address} cannot be read: {error}") from None
                except ChannelError as failure:
                    if failure.status not in _WORTH_RETRYING:
                        raise _final_error(failure) from None
                    # A deadline that passed says less about the cause than an earlier failure does.
                    cause = cause if cause and failure.status == "DEADLINE_EXCEEDED" else failure.details
                await self._sleep(min(_PAUSE_SECONDS, max(deadline - time.monotonic(), 0)))
                if method.writes:
                    request.serial.resent = True
                if wait > 0:
                    request.wait_seconds = max(wait_until - time.monotonic(), 0)
            raise _unanswered(self._address, "the client was closed" if self.closed else cause)
        finally:
            self._idle_lanes.append(lane)


def _final_error(failure: ChannelError) -> OutriderError:
    if kind := _ERRORS.get(failure.status):
        return kind(failure.details)
    return (Unavailable if failure.status == "ABORTED" else OutriderError)(f"{failure.status}: {failure.details}")


def _unanswered(address: str, cause: str) -> Unavailable:
    message = f"no answer from the sidecar at {address} before the deadline" + (f": {cause}" if cause else "")
    if re.search("failed to connect.*(Connection refused|No such file)", message):
        message += ". Start one with `outrider serve`, or check the address"
    return Unavailable(message)
