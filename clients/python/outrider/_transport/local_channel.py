"""The channels over a sidecar's Unix socket. `outrider._local` describes the frames."""

import asyncio
import contextlib
import itertools
import os
import socket
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from outrider import _local
from outrider._local import HEADER, STATUSES, request_frame
from outrider._transport.channel import AsyncChannel, BlockingChannel, ChannelError

Other = TypeVar("Other")

_READ_BYTES = 64 * 1024
_MOST_IDLE_SOCKETS = 8
_BROKEN = "the connection to the sidecar broke"


def _failure(status: int, text: bytes) -> ChannelError:
    return ChannelError(STATUSES[status] if status < len(STATUSES) else "UNKNOWN", text.decode(errors="replace"))


def _hang_up(connection: socket.socket) -> None:
    """Ends the connection's calls. Closing it would not, while a forked child has a copy of the socket."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _LocalChannel(Generic[Other]):
    """With `open_other`, the path is only where a socket may be, and calls go by that channel while there is none."""

    def __init__(self, path: str, authorization: str, open_other: Callable[[], Other] | None) -> None:
        self._path, self._authorization, self._open_other = path, authorization, open_other
        self._other: Other | None = None
        self._closed = False

    def _connect(self) -> socket.socket | None:
        """It never waits: a Unix socket is accepted at once, or not at all."""
        if self._closed:
            raise ChannelError("CANCELLED")
        if self._open_other and not _local.is_private(_local.folder()):
            return None
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.setblocking(False)
            connection.connect(self._path)
        except OSError as error:
            connection.close()
            if self._open_other:
                return None
            raise ChannelError("UNAVAILABLE", f"failed to connect: {error.strerror or error}") from None
        return connection

    def _other_channel(self) -> Other:
        assert self._open_other
        self._other = self._other or self._open_other()
        return self._other


class BlockingLocalChannel(_LocalChannel[BlockingChannel]):
    """Each call has a socket to itself, so no thread reads for another, and closing it cancels the call."""

    def __init__(self, path: str, authorization: str, open_other: Callable[[], BlockingChannel] | None) -> None:
        super().__init__(path, authorization, open_other)
        self._idle: list[socket.socket] = []
        self._busy: set[socket.socket] = set()

    def send(self, path: str, request: bytes, timeout: float, traceparent: str) -> bytes:
        try:
            connection: socket.socket | None = self._idle.pop()
        except IndexError:
            connection = self._connect()
        if connection is None:
            return self._other_channel().send(path, request, timeout, traceparent)
        self._busy.add(connection)
        is_reusable = False
        try:
            status, reply = _exchange(
                connection, request_frame(0, path, self._authorization, traceparent, request), timeout
            )
            is_reusable = len(self._idle) < _MOST_IDLE_SOCKETS and not self._closed
        except TimeoutError:
            raise ChannelError("DEADLINE_EXCEEDED") from None
        except OSError:
            self._close_idle()  # they lead to the same sidecar
            raise ChannelError("UNAVAILABLE", _BROKEN) from None
        finally:
            self._busy.discard(connection)
            if is_reusable:
                self._idle.append(connection)
            else:
                _hang_up(connection)
                connection.close()
        if status:
            raise _failure(status, reply)
        return reply

    def _close_idle(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    __del__ = _close_idle

    def close(self) -> None:
        self._closed = True
        self._close_idle()
        for connection in self._busy.copy():
            _hang_up(connection)  # which wakes the thread that waits on it
        if self._other:
            self._other.close()


def _exchange(connection: socket.socket, frame: bytes, timeout: float) -> tuple[int, bytes]:
    deadline = time.monotonic() + timeout
    connection.settimeout(timeout)
    connection.sendall(frame, getattr(socket, "MSG_NOSIGNAL", 0))
    parts, size, needed, status = [], 0, HEADER.size, None
    while True:
        if not (part := connection.recv(_READ_BYTES)):
            raise ConnectionResetError
        parts.append(part)
        size += len(part)
        if status is None and size >= HEADER.size:
            _, status, length = HEADER.unpack_from(b"".join(parts))
            needed += length
        if status is not None and size >= needed:
            return status, b"".join(parts)[HEADER.size :]
        connection.settimeout(max(deadline - time.monotonic(), 1e-6))


class AsyncLocalChannel(_LocalChannel[AsyncChannel]):
    """All calls share one socket, and are told apart by their numbers."""

    def __init__(self, path: str, authorization: str, open_other: Callable[[], AsyncChannel] | None) -> None:
        super().__init__(path, authorization, open_other)
        self._loop = asyncio.get_running_loop()
        self._line: _Line | None = None
        self._connecting = asyncio.Lock()
        self._numbers = itertools.count()
        self._pid = os.getpid()

    async def send(self, path: str, request: bytes, timeout: float, traceparent: str) -> bytes:
        line = self._line
        if (line is None or line.transport.is_closing()) and (line := await self._open_line()) is None:
            return await self._other_channel().send(path, request, timeout, traceparent)
        number = next(self._numbers) & 0xFFFFFFFF
        reply: asyncio.Future[bytes] = self._loop.create_future()
        line.replies[number] = reply
        line.transport.write(request_frame(number, path, self._authorization, traceparent, request))
        alarm = self._loop.call_later(timeout, _time_out, reply)
        try:
            return await reply
        finally:
            alarm.cancel()
            if line.replies.pop(number, None) and not line.transport.is_closing():
                line.transport.write(HEADER.pack(number, 0, 0))

    async def _open_line(self) -> "_Line | None":
        async with self._connecting:
            if self._line is None or self._line.transport.is_closing():
                self._line = None
                if connection := self._connect():
                    _, self._line = await self._loop.create_unix_connection(_Line, sock=connection)
            if self._line and (self._closed or self._line.transport.is_closing()):
                self._line.transport.abort()
                raise ChannelError("UNAVAILABLE", _BROKEN)
            return self._line

    async def close(self) -> None:
        self._closed = True
        if self._line:
            if self._pid == os.getpid() and not self._line.transport.is_closing():
                with self._line.transport.get_extra_info("socket").dup() as connection:  # uvloop's has no shutdown
                    _hang_up(connection)
            self._line.transport.abort()
            await asyncio.sleep(0)  # in which the socket is closed
        if self._other:
            await self._other.close()


def _time_out(reply: asyncio.Future[bytes]) -> None:
    if not reply.done():
        reply.set_exception(ChannelError("DEADLINE_EXCEEDED"))


class _Line(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.replies: dict[int, asyncio.Future[bytes]] = {}
        self._unread = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        while len(unread) >= HEADER.size:
            number, status, length = HEADER.unpack_from(unread)
            if len(unread) < (end := HEADER.size + length):
                return
            body = bytes(unread[HEADER.size : end])
            del unread[:end]
            if (reply := self.replies.pop(number, None)) and not reply.done():
                reply.set_exception(_failure(status, body)) if status else reply.set_result(body)

    def connection_lost(self, _: Exception | None) -> None:
        for reply in self.replies.values():
            if not reply.done():
                reply.set_exception(ChannelError("UNAVAILABLE", _BROKEN))
