"""Serves a call whose caller is known, on a space that this sidecar owns. Without a grant, it may do anything."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.engine.dispatch import commands_of
from outrider_core.engine.operations import Operation
from outrider_core.rules.shared.outcomes import Refuse
from outrider_core.settings import Settings
from outrider_server.api.auth import Grant
from outrider_server.api.permits import permit_for
from outrider_server.runtime.embedder import Embedder
from outrider_server.runtime.host import Host
from outrider_server.runtime.spaces import Spaces

# Loads a space that is not in memory, or raises `OwnedElsewhere`.
Finder = Callable[[str], Awaitable[Host]]


class Calls:
    def __init__(self, spaces: Spaces) -> None:
        self.embedder: Embedder | None = None
        self._spaces = spaces
        self._earlier_fallbacks: Counter[str] = Counter()

    def configure(self, settings: Settings) -> None:
        if settings.embedder != (self.embedder and self.embedder.settings):
            old, self.embedder = self.embedder, Embedder(settings.embedder) if settings.embedder else None
            if old:
                self._earlier_fallbacks += old.fallbacks
                old.close()
        self._spaces.configure(settings)

    def fallbacks(self) -> Counter[str]:
        """Of every sentence model since the start."""
        return self._earlier_fallbacks + (self.embedder.fallbacks if self.embedder else Counter())

    async def call(self, operation: Operation, received: bytes, grant: Grant | None, find: Finder) -> Any:
        request = operation.request_type.FromString(received)
        if grant:
            (permit := permit_for(grant)).enter(request)
            operation = permit.vet(operation, request)
        space = request.space or "default"
        host = self._spaces.hosts.get(space) or await find(space)
        if self.embedder and operation.name == "send":
            async with self.embedder.embedded(request):
                return await host.call(operation, request)
        return await host.call(operation, request)

    async def batch(self, received: bytes, grant: Grant | None, find: Finder) -> bytes:
        batch, permit = BatchRequest.FromString(received), permit_for(grant) if grant else None
        if permit:
            permit.enter(batch)
        space = batch.space or "default"
        host = self._spaces.hosts.get(space) or await find(space)
        try:
            commands = commands_of(batch, received, self._spaces.settings.limits.batch_operations)
        except Refuse as refuse:
            return BatchResponse(refusal=refuse.refusal).SerializeToString()
        if permit:
            permit.screen(batch, commands)
        return await host.batch(batch, commands, permit.vet if permit else None)
