"""The one entry: every front end hands it the bytes of a request, and the headers that came with them.

A large request first passes flood control. Then a span is opened, the token is looked up, and the call is placed: it
is served here if this sidecar owns its space, and forwarded if not. A front end gives any error to `failure`.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from outrider.v1.cluster_pb2 import GetStatusRequest, GetStatusResponse, GetUsageRequest, GetUsageResponse
from outrider_core.engine.operations import Operation
from outrider_core.settings import Settings
from outrider_server.api import failures
from outrider_server.api.auth import Gate, Grant, Headers
from outrider_server.api.flood import LARGE_BYTES, FloodControl
from outrider_server.api.owned import OwnedSpaces
from outrider_server.api.permits import permit_for
from outrider_server.api.status import Status
from outrider_server.errors import Unavailable
from outrider_server.runtime.runner import SpaceRunner
from outrider_server.stores.base import OwnedElsewhere

# How often a call follows a space that has moved, before its caller is told to try again.
_PLACINGS = 3

# Serves one operation and gives its response. With None for the operation, it serves a batch and gives bytes.
Serve = Callable[[Operation | None, bytes, Headers], Awaitable[Any]]


class Peers(Protocol):
    """The other sidecars, as `cluster.forwarder` reaches them."""

    async def find(self, space: str) -> SpaceRunner: ...

    async def forward(self, to: OwnedElsewhere, name: str | None, request: bytes, grant: Grant | None) -> bytes | None:
        """`name` is the operation's, or None for a batch. Gives None if the space has moved and nothing was done."""


class Entry:
    def __init__(
        self,
        owned: OwnedSpaces,
        status: Status,
        gate: Gate | None = None,
        peers: Peers | None = None,
        traced: Callable[[Serve], Serve] | None = None,
    ) -> None:
        self.errors: Counter[str] = Counter()
        self._owned, self._status, self._gate, self._peers = owned, status, gate, peers
        self._find = peers.find if peers else owned.spaces.runner
        self._serve = traced(self._place) if traced else self._place
        self._flood = FloodControl()

    def call(self, operation: Operation | None, received: bytes, headers: Headers) -> Awaitable[Any]:
        """A `Serve` for a request that came by itself."""
        if len(received) > LARGE_BYTES:
            return self._serve_large(operation, received, headers)
        return self._serve(operation, received, headers)

    def streamed_batch(self, received: bytes, headers: Headers) -> Awaitable[bytes]:
        """A stream carries one batch at a time, which bounds its caller's work without flood control."""
        return self._serve(None, received, headers)

    async def status(self, received: bytes, headers: Headers) -> GetStatusResponse:
        grant = self.authenticate(headers)
        return await self._status.get(GetStatusRequest.FromString(received), grant)

    async def usage(self, received: bytes, headers: Headers) -> GetUsageResponse:
        grant = self.authenticate(headers)
        return await self._status.usage(GetUsageRequest.FromString(received), grant)

    @property
    def settings(self) -> Settings:
        return self._owned.spaces.settings

    def authenticate(self, headers: Headers) -> Grant | None:
        """None if this sidecar has no tokens, so that every caller may do anything."""
        return self._gate.authenticate(headers) if self._gate else None

    def failure(self, error: Exception) -> tuple[failures.Code, str]:
        """Counts a failed call, and says what to tell its caller."""
        code, message = failures.describe(error)
        self.errors[code.grpc.lower()] += 1
        return code, message

    async def _serve_large(self, operation: Operation | None, received: bytes, headers: Headers) -> Any:
        self.authenticate(headers)  # first, so that only known callers can take up the room
        with self._flood.holding(len(received)):
            if operation is None:
                await self._flood.take_turn()
            return await self._serve(operation, received, headers)

    async def _place(self, operation: Operation | None, received: bytes, headers: Headers) -> Any:
        gate = self._gate
        tokens, grant = (gate.tokens, gate.authenticate(headers)) if gate else (None, None)
        for _ in range(_PLACINGS):
            try:
                response = await self._owned.serve(operation, received, grant, self._find)
                break
            except OwnedElsewhere as owner:
                assert self._peers
                reply = await self._peers.forward(owner, operation.name if operation else None, received, grant)
                if reply is not None:
                    response = operation.response_type.FromString(reply) if operation else reply
                    break
        else:
            raise Unavailable("the space is changing hands")
        if gate and gate.tokens is not tokens and operation and operation.waits:
            # The tokens file was reloaded while the call waited, so its token may have lost the right to this reply.
            request = operation.request_type.FromString(received)
            (permit := permit_for(gate.authenticate(headers))).enter(request)
            permit.vet(operation, request)
        return response
