"""The channels over gRPC. All that the client knows of gRPC's own quirks is here."""

import asyncio
import contextlib
import functools
import logging
import os
import re
import time
import weakref
from collections.abc import Callable
from typing import Any

import grpc

from outrider._transport.channel import ChannelError
from outrider._transport.methods import BATCH, PIPELINE
from outrider.errors import OutriderError

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_RECONNECT_SECONDS = 1.0
# How gRPC words a server certificate that fails its checks, which no retry will mend.
_UNTRUSTED = re.compile("CERTIFICATE_VERIFY_FAILED|Hostname Verification Check failed|is not in peer certificate")


_open_async_channels: "weakref.WeakSet[AsyncGrpcChannel]" = weakref.WeakSet()
_spoilt_by_a_fork = False


def _after_fork() -> None:
    global _spoilt_by_a_fork
    _spoilt_by_a_fork |= bool(_open_async_channels)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)


def require_usable() -> None:
    """gRPC's asyncio thread does not survive a fork, and after one any call would hang or crash."""
    if _spoilt_by_a_fork:
        raise OutriderError(
            "this process was forked while an AsyncClient was open, which gRPC does not survive; close that client "
            "before forking, open clients only after the fork, or start processes with the `spawn` method"
        )


def _failure(code: grpc.StatusCode, details: str | None) -> ChannelError:
    if code == grpc.StatusCode.UNAVAILABLE and _UNTRUSTED.search(details or ""):
        advice = "the sidecar's certificate is not trusted, or is for another name; check tls_ca"
        return ChannelError("UNAUTHENTICATED", f"{advice}: {details}")
    return ChannelError(code.name, details or "")


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """With loops in several threads, gRPC wakes them all for each event, and those that lose the race log an error."""
    lost_race = isinstance(record.exc_info, tuple) and isinstance(record.exc_info[1], BlockingIOError | RuntimeError)
    return not (lost_race and "PollerCompletionQueue._handle_events" in record.getMessage())


class _GrpcChannel:
    def __init__(self, channel: Any, metadata: Callable[[str], Any]) -> None:
        self._channel, self._metadata = channel, metadata
        self._method = functools.cache(channel.unary_unary)
        self._closed = False


class BlockingGrpcChannel(_GrpcChannel):
    def send(self, path: str, request: bytes, timeout: float, traceparent: str) -> bytes:
        deadline = time.monotonic() + timeout
        try:
            reply: bytes = self._method(path)(request, timeout=timeout, metadata=self._metadata(traceparent))
            return reply
        except grpc.RpcError as error:
            failure = _failure(error.code(), error.details())
        except ValueError:  # gRPC raises this on a closed channel
            if not self._closed:
                raise
            failure = ChannelError("CANCELLED")
        if failure.status == "UNAVAILABLE":
            # Older gRPC finishes reconnecting only while some call waits for it. Ours fail at once, to learn the cause.
            patience = min(max(deadline - time.monotonic(), 0), _RECONNECT_SECONDS)
            with contextlib.suppress(grpc.RpcError, ValueError):
                self._method(_HEALTH_CHECK)(b"", timeout=patience, wait_for_ready=True)
        raise failure

    def close(self) -> None:
        self._closed = True
        self._channel.close()


class AsyncGrpcChannel(_GrpcChannel):
    """Batches travel on Pipeline streams that stay open, which costs less than a unary call for each."""

    def __init__(self, channel: Any, metadata: Callable[[str], Any]) -> None:
        super().__init__(channel, metadata)
        self._idle_streams: list[Any] = []
        self._streams_work = True
        _open_async_channels.add(self)
        # The filter outlasts the channel, because gRPC goes on waking the loops while closed calls wind down.
        logging.getLogger("asyncio").addFilter(_is_worth_logging)

    async def send(self, path: str, request: bytes, timeout: float, traceparent: str) -> bytes:
        require_usable()
        if path == BATCH and self._streams_work:
            return await self._send_on_stream(request, timeout)
        try:
            reply: bytes = await self._method(path)(request, timeout=timeout, metadata=self._metadata(traceparent))
        except grpc.aio.AioRpcError as error:
            raise _failure(error.code(), error.details()) from None
        except asyncio.CancelledError:
            # Closing the channel cancels its calls, which is not the caller's own cancellation.
            if not self._closed or (task := asyncio.current_task()) is None or task.cancelling():
                raise
            raise ChannelError("CANCELLED") from None
        self._streams_work = True
        return reply

    async def _send_on_stream(self, batch: bytes, timeout: float) -> bytes:
        idle = self._idle_streams
        stream = idle.pop() if idle else self._channel.stream_stream(PIPELINE)(metadata=self._metadata(""))
        reply = None
        try:
            async with asyncio.timeout(timeout):
                with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                    await stream.write(batch)
                    if isinstance(reply := await stream.read(), bytes):
                        idle.append(stream)
                        return reply
                failure = _failure(await stream.code(), await stream.details())
        except TimeoutError:
            raise ChannelError("DEADLINE_EXCEEDED") from None
        finally:
            if not isinstance(reply, bytes):
                stream.cancel()
        if failure.status == "INTERNAL" and "Internal error from Core" in failure.details:
            # gRPC says this of any write to a broken stream. A unary retry learns the real cause, such as a bad token.
            self._streams_work = False
            raise ChannelError("UNAVAILABLE", "the stream to the sidecar broke")
        raise failure

    async def close(self) -> None:
        self._closed = True
        if not _spoilt_by_a_fork:
            await self._channel.close()
        _open_async_channels.discard(self)
