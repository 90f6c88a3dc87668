"""Serves a call whose caller is known, on a space that this sidecar owns. Without a grant, it may do anything."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.engine.dispatch import commands_of
from outrider_core.engine.operations import Operation
from outrider_core.rules.shared.outcomes import Refuse
from outrider_core.settings import Settings
from outrider_server.api import by_label
from outrider_server.api.auth import Grant
from outrider_server.api.permits import permit_for
from outrider_server.runtime.embedder import Embedder
from outrider_server.runtime.runner import SpaceRunner
from outrider_server.runtime.spaces import Spaces

# Loads a space that is not in memory, or raises `OwnedElsewhere`.
Finder = Callable[[str], Awaitable[SpaceRunner]]


class OwnedSpaces:
    def __init__(self, spaces: Spaces) -> None:
        self.embedder: Embedder | None = None
        self.spaces = spaces
        self._earlier_fallbacks: Counter[str] = Counter()

    def configure(self, settings: Settings) -> None:
        if settings.embedder != (self.embedder and self.embedder.settings):
            old, self.embedder = self.embedder, Embedder(settings.embedder) if settings.embedder else None
            if old:
                self._earlier_fallbacks += old.fallbacks
                old.close()
        self.spaces.configure(settings)

    def fallbacks(self) -> Counter[str]:
        """The fallbacks of every sentence model since the sidecar started, by cause."""
        return self._earlier_fallbacks + (self.embedder.fallbacks if self.embedder else Counter())

    def serve(self, operation: Operation | None, received: bytes, grant: Grant | None, find: Finder) -> Awaitable[Any]:
        return self._call(operation, received, grant, find) if operation else self._batch(received, grant, find)

    async def _call(self, operation: Operation, received: bytes, grant: Grant | None, find: Finder) -> Any:
        request = operation.request_type.FromString(received)
        if grant:
            (permit := permit_for(grant)).enter(request)
            operation = permit.vet(operation, request)
        space = request.space or "default"
        runner = self.spaces.awake.get(space) or await find(space)
        if self.embedder and operation.name == "send":
            async with self.embedder.embedded(request):
                return await runner.call(operation, request)
        if operation.name in by_label.OPERATION_NAMES and request.labels:
            return await by_label.serve(runner, self.spaces.store, operation, request)
        response = await runner.call(operation, request)
        if operation.name == "delete_space" and response.deleted:
            await asyncio.shield(self.spaces.delete(runner))
        return response

    async def _batch(self, received: bytes, grant: Grant | None, find: Finder) -> bytes:
        batch, permit = BatchRequest.FromString(received), permit_for(grant) if grant else None
        if permit:
            permit.enter(batch)
        space = batch.space or "default"
        runner = self.spaces.awake.get(space) or await find(space)
        try:
            commands = commands_of(batch, received, self.spaces.settings.limits.batch_operations)
        except Refuse as refuse:
            return BatchResponse(refusal=refuse.refusal).SerializeToString()
        if permit:
            permit.screen(batch, commands)
        return await runner.batch(batch, commands, permit.vet if permit else None)
