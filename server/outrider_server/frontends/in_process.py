"""A channel straight to the entry, so that code inside the sidecar can use the ordinary client and no socket."""

import asyncio
import functools
from dataclasses import dataclass, field

from outrider._transport.channel import ChannelError
from outrider_server.api.entry import Entry
from outrider_server.frontends import methods

_methods_of = functools.lru_cache(maxsize=1)(methods.by_path)


@dataclass(frozen=True)
class InProcess:
    """A connector for `AsyncClient._over`, and its channel. Make it on the sidecar's loop."""

    entry: Entry
    token: str = field(default="", repr=False)
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    address: str = "this process"

    def open_async(self) -> "InProcess":
        return self

    def open_blocking(self) -> "_FromAThread":
        return _FromAThread(self)

    async def send(self, path: str, request: bytes, timeout: float, traceparent: str) -> bytes:
        given = {"authorization": self.token and f"Bearer {self.token}", "traceparent": traceparent}
        headers = {name: value for name, value in given.items() if value}
        try:
            async with asyncio.timeout(timeout):
                reply = await _methods_of(self.entry)[path](request, headers.items)
        except TimeoutError:
            raise ChannelError("DEADLINE_EXCEEDED") from None
        except Exception as error:
            code, message = self.entry.failure(error)
            raise ChannelError(code.grpc, message) from None
        return methods.serialised(reply)

    async def close(self) -> None:
        """There is nothing to close."""


@dataclass(frozen=True)
class _FromAThread:
    channel: InProcess

    def send(self, path: str, request: bytes, timeout: float, traceparent: str) -> bytes:
        sending = self.channel.send(path, request, timeout, traceparent)
        try:
            return asyncio.run_coroutine_threadsafe(sending, self.channel.loop).result(timeout)
        except (TimeoutError, RuntimeError):  # the loop has stopped or closed
            raise ChannelError("UNAVAILABLE", "the sidecar has stopped") from None

    def close(self) -> None:
        """There is nothing to close."""
