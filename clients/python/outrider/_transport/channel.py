"""A channel carries one request's bytes to the sidecar and brings back the reply's. It never retries.

`send` takes a method's gRPC path, such as "/outrider.v1.BoardService/Put", and may be called concurrently. It raises
`ChannelError` for any failure, at the latest after `timeout` seconds. `traceparent` is empty if there is no span.
"""

from typing import Protocol


class ChannelError(Exception):
    """`status` is the name of a gRPC status code, such as "UNAVAILABLE", whatever the channel."""

    def __init__(self, status: str, details: str = "") -> None:
        super().__init__(status, details)
        self.status, self.details = status, details


class AsyncChannel(Protocol):
    async def send(self, path: str, request: bytes, timeout: float, traceparent: str) -> bytes: ...
    async def close(self) -> None: ...


class BlockingChannel(Protocol):
    def send(self, path: str, request: bytes, timeout: float, traceparent: str) -> bytes: ...
    def close(self) -> None: ...


class Connector(Protocol):
    """Opens a channel for each event loop or process. Adapters share one connection among connectors that are equal."""

    @property
    def address(self) -> str: ...
    def open_async(self) -> AsyncChannel: ...
    def open_blocking(self) -> BlockingChannel: ...
