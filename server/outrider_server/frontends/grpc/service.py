"""The gRPC face: an RPC for each operation of the core, derived from the descriptors, and the batches."""

import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from grpc_reflection.v1alpha import reflection

from outrider.v1 import cluster_pb2, pipeline_pb2
from outrider.v1.cluster_pb2 import GetStatusRequest, GetStatusResponse
from outrider_core.engine.dispatch import Forbidden
from outrider_core.engine.operations import OPERATIONS, Operation
from outrider_core.engine.receipts import Superseded
from outrider_core.rules.shared.outcomes import Invalid
from outrider_server.api.auth import Gate, Grant, Unauthenticated
from outrider_server.api.calls import Calls
from outrider_server.api.pacing import LARGE_BYTES, Pacer
from outrider_server.api.permits import permit_for
from outrider_server.api.status import Status
from outrider_server.cluster import hop
from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime.spaces import Spaces
from outrider_server.stores.base import Deposed, OwnedElsewhere

if TYPE_CHECKING:
    from outrider_server.cluster.forwarder import Forwarder
    from outrider_server.telemetry.spans import Spans

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
Handler = Callable[[Any, Context], Awaitable[Any]]

_PIPELINE = pipeline_pb2.DESCRIPTOR.services_by_name["PipelineService"].full_name
_CLUSTER = cluster_pb2.DESCRIPTOR.services_by_name["ClusterService"].full_name
_CODES: dict[type[Exception], grpc.StatusCode] = {
    Invalid: grpc.StatusCode.INVALID_ARGUMENT,
    DecodeError: grpc.StatusCode.INVALID_ARGUMENT,
    Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    Superseded: grpc.StatusCode.ABORTED,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
    StoreError: grpc.StatusCode.UNAVAILABLE,
    Deposed: grpc.StatusCode.UNAVAILABLE,
}
# Longer details would replace the real status with RESOURCE_EXHAUSTED.
_DETAILS_LENGTH = 600
# How often a call follows a space that has moved, before its caller is told to try again.
_PLACINGS = 3


class Service:
    def __init__(
        self,
        spaces: Spaces,
        calls: Calls,
        status: Status,
        forwarder: "Forwarder | None",
        gate: Gate | None,
        spans: "Spans | None",
    ) -> None:
        self.errors: Counter[str] = Counter()
        self.forwarder = forwarder
        self.status = status
        self._calls = calls
        self._find = forwarder.find if forwarder else spaces.host
        self._gate = gate
        self._spans = spans
        self._answer_batch = spans.around_batch(self._batch) if spans else self._batch
        self._pacer = Pacer()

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
        get_status: Any = grpc.unary_unary_rpc_method_handler(
            self._get_status, None, GetStatusResponse.SerializeToString
        )
        found[_CLUSTER] = {"GetStatus": get_status}
        return found

    async def call(self, operation: Operation, received: bytes, grant: Grant | None) -> Any:
        """Serves a call whose caller is known, here or through its space's owner."""
        for _ in range(_PLACINGS):
            try:
                return await self._calls.call(operation, received, grant, self._find)
            except OwnedElsewhere as elsewhere:
                if (reply := await self._forward(elsewhere, operation.name, received, grant)) is not None:
                    return operation.response_type.FromString(reply)
        raise Unavailable("the space is changing hands")

    async def batch(self, received: bytes, grant: Grant | None) -> bytes:
        """As `call`, for a BatchRequest."""
        for _ in range(_PLACINGS):
            try:
                return await self._calls.batch(received, grant, self._find)
            except OwnedElsewhere as elsewhere:
                if (reply := await self._forward(elsewhere, hop.BATCH, received, grant)) is not None:
                    return reply
        raise Unavailable("the space is changing hands")

    async def _forward(
        self, elsewhere: OwnedElsewhere, name: str, received: bytes, grant: Grant | None
    ) -> bytes | None:
        assert self.forwarder
        return await self.forwarder.forward(elsewhere, hop.Forwarded(name, received, grant))

    async def _get_status(self, received: bytes, context: Context) -> GetStatusResponse:
        try:
            grant = _admit(self._gate, context) if self._gate else None
            return await self.status.get(GetStatusRequest.FromString(received), grant)
        except Exception as error:
            await self._abort(context, error)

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
