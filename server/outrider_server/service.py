"""The gRPC face: an RPC for each operation of the core, derived from the descriptors, and the batches."""

import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from grpc_reflection.v1alpha import reflection

from outrider.v1 import pipeline_pb2
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.dispatch import Forbidden, commands_of
from outrider_core.operations import OPERATIONS, Operation
from outrider_core.rules.outcomes import Invalid, Refuse
from outrider_core.rules.receipts import Superseded
from outrider_core.settings import Settings
from outrider_server.auth import Gate, Grant, Unauthenticated
from outrider_server.embedder import Embedder
from outrider_server.errors import StoreError, Unavailable
from outrider_server.pacing import LARGE_BYTES, Pacer
from outrider_server.permits import permit_for
from outrider_server.spaces import Spaces

if TYPE_CHECKING:
    from outrider_server.spans import Spans

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
Handler = Callable[[Any, Context], Awaitable[Any]]

_PIPELINE = pipeline_pb2.DESCRIPTOR.services_by_name["PipelineService"].full_name
_CODES: dict[type[Exception], grpc.StatusCode] = {
    Invalid: grpc.StatusCode.INVALID_ARGUMENT,
    DecodeError: grpc.StatusCode.INVALID_ARGUMENT,
    Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    Superseded: grpc.StatusCode.ABORTED,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
    StoreError: grpc.StatusCode.UNAVAILABLE,
}
# Longer details would replace the real status with RESOURCE_EXHAUSTED.
_DETAILS_LENGTH = 600


class Service:
    def __init__(self, spaces: Spaces, gate: Gate | None = None, spans: "Spans | None" = None) -> None:
        self._spaces = spaces
        self._gate = gate
        self._spans = spans
        self._answer_batch = spans.around_batch(self._batch) if spans else self._batch
        self._pacer = Pacer()
        self._earlier_fallbacks: Counter[str] = Counter()
        self.embedder: Embedder | None = None
        self.errors: Counter[str] = Counter()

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

    def handlers(self) -> dict[str, dict[str, "grpc.RpcMethodHandler[Any, Any]"]]:
        """By service name, then method name."""
        found: dict[str, dict[str, grpc.RpcMethodHandler[Any, Any]]] = defaultdict(dict)
        for operation in OPERATIONS.values():
            found[operation.method.containing_service.full_name][operation.method.name] = (
                grpc.unary_unary_rpc_method_handler(
                    self._paced(self._unary(operation)), None, operation.response_type.SerializeToString
                )
            )
        found[_PIPELINE] = {
            "Batch": grpc.unary_unary_rpc_method_handler(self._paced(self._answer_batch, in_turn=True)),
            "Pipeline": grpc.stream_stream_rpc_method_handler(self._pipeline),
        }
        return found

    async def call(self, operation: Operation, received: bytes, grant: Grant | None) -> Any:
        """Serves a call whose caller is known. Without a grant, it may do anything."""
        request, spaces = operation.request_type.FromString(received), self._spaces
        if grant:
            (permit := permit_for(grant)).enter(request)
            operation = permit.vet(operation, request)
        if self.embedder and operation.name == "send":
            async with self.embedder.embedded(request):
                return await (await spaces.host(request.space)).call(operation, request)
        host = spaces.hosts.get(request.space or "default") or await spaces.host(request.space)
        return await host.call(operation, request)

    async def batch(self, received: bytes, grant: Grant | None) -> bytes:
        """As `call`, for a BatchRequest."""
        batch, permit = BatchRequest.FromString(received), permit_for(grant) if grant else None
        if permit:
            permit.enter(batch)
        try:
            commands = commands_of(batch, received, self._spaces.settings.limits.batch_operations)
        except Refuse as refuse:
            return BatchResponse(refusal=refuse.refusal).SerializeToString()
        if permit:
            permit.screen(batch, commands)
        host = await self._spaces.host(batch.space)
        return await host.batch(batch, commands, permit.vet if permit else None)

    def _unary(self, operation: Operation) -> Handler:
        gate = self._gate

        async def handle(received: bytes, context: Context) -> Any:
            try:
                if gate is None:
                    return await self.call(operation, received, None)
                tokens = gate.tokens
                response = await self.call(operation, received, _admit(gate, context))
                if operation.waits and gate.tokens is not tokens:  # it may have been revoked while it waited
                    request = operation.request_type.FromString(received)
                    (permit := permit_for(_admit(gate, context))).enter(request)
                    permit.vet(operation, request)
                return response
            except Exception as error:
                await self._abort(context, error)

        return self._spans.around_call(operation, handle) if self._spans else handle

    async def _batch(self, received: bytes, context: Context) -> bytes:
        try:
            # For each batch, so that a revoked token stops working on an open stream.
            return await self.batch(received, _admit(self._gate, context) if self._gate else None)
        except Exception as error:
            await self._abort(context, error)

    def _paced(self, answer: Handler, in_turn: bool = False) -> Handler:
        async def handle(received: bytes, context: Context) -> Any:
            if len(received) <= LARGE_BYTES:
                return await answer(received, context)
            try:
                return await handle_large(received, context)
            except grpc.aio.AbortError as aborted:
                # gRPC keeps this in a cycle, so its frames would hold the request until the next collection.
                del received
                aborted.__context__ = aborted.__traceback__ = None
                raise

        async def handle_large(received: bytes, context: Context) -> Any:
            await self.require_token(context)  # so that only known callers can take up the room
            try:
                with self._pacer.holding(len(received)):
                    if in_turn:
                        await self._pacer.take_turn()
                    return await answer(received, context)
            except Unavailable as error:
                await self._abort(context, error)

        return handle

    async def _pipeline(self, _: object, context: Context) -> None:
        await self.require_token(context)
        # One batch at a time for each stream, which caps the work that a caller can have in flight.
        while (batch := await context.read()) is not grpc.aio.EOF:
            await context.write(await self._answer_batch(batch, context))

    async def require_token(self, context: Context) -> None:
        try:
            if self._gate:
                _admit(self._gate, context)
        except Unauthenticated as error:
            await self._abort(context, error)

    async def _abort(self, context: Context, error: Exception) -> NoReturn:
        code = _CODES.get(type(error), grpc.StatusCode.INTERNAL)
        if code is grpc.StatusCode.INTERNAL:
            log.error("a call failed", exc_info=error)
        self.errors[code.name.lower()] += 1
        await context.abort(code, str(error)[:_DETAILS_LENGTH])
        raise AssertionError("abort returned")


class Reflection(reflection.aio.ReflectionServicer):
    """gRPC's reflection, for callers with a token."""

    def __init__(self, names: list[str], service: Service) -> None:
        super().__init__(names)
        self._service = service

    # The stubs take this generator for a coroutine.
    async def ServerReflectionInfo(self, requests: Any, context: Any) -> AsyncIterator[Any]:  # type: ignore[override]
        await self._service.require_token(context)
        async for response in super().ServerReflectionInfo(requests, context):  # type: ignore[attr-defined]
            await self._service.require_token(context)
            yield response


def _admit(gate: Gate, context: Context) -> Grant:
    headers: Any = context.invocation_metadata()
    return gate.admit(headers)
