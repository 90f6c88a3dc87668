"""The gRPC face: an RPC for each operation of the core, derived from the descriptors, and the batches."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError

from outrider.v1 import pipeline_pb2
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.dispatch import commands_of
from outrider_core.operations import OPERATIONS, Operation
from outrider_core.rules.outcomes import Invalid, Refuse
from outrider_core.rules.receipts import Superseded
from outrider_core.settings import Settings
from outrider_server.embedder import Embedder
from outrider_server.errors import StoreError, Unavailable
from outrider_server.spaces import Spaces

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]

_PIPELINE = pipeline_pb2.DESCRIPTOR.services_by_name["PipelineService"].full_name
_CODES: dict[type[Exception], grpc.StatusCode] = {
    Invalid: grpc.StatusCode.INVALID_ARGUMENT,
    DecodeError: grpc.StatusCode.INVALID_ARGUMENT,
    Superseded: grpc.StatusCode.ABORTED,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
    StoreError: grpc.StatusCode.UNAVAILABLE,
}
# Longer details would replace the real status with RESOURCE_EXHAUSTED.
_DETAILS_LENGTH = 600


class Service:
    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self.embedder: Embedder | None = None

    def configure(self, settings: Settings) -> None:
        if settings.embedder != (self.embedder and self.embedder.settings):
            old, self.embedder = self.embedder, Embedder(settings.embedder) if settings.embedder else None
            if old:
                old.close()
        self._spaces.configure(settings)

    def handlers(self) -> dict[str, dict[str, "grpc.RpcMethodHandler[Any, Any]"]]:
        """By service name, then method name."""
        found: dict[str, dict[str, grpc.RpcMethodHandler[Any, Any]]] = defaultdict(dict)
        for operation in OPERATIONS.values():
            found[operation.method.containing_service.full_name][operation.method.name] = (
                grpc.unary_unary_rpc_method_handler(
                    self._unary(operation), None, operation.response_type.SerializeToString
                )
            )
        found[_PIPELINE] = {
            "Batch": grpc.unary_unary_rpc_method_handler(self._batch),
            "Pipeline": grpc.stream_stream_rpc_method_handler(self._pipeline),
        }
        return found

    def _unary(self, operation: Operation) -> Callable[[Any, Context], Awaitable[Any]]:
        spaces, is_send = self._spaces, operation.name == "send"

        async def handle(received: bytes, context: Context) -> Any:
            try:
                request = operation.request_type.FromString(received)
                if is_send and self.embedder:
                    async with self.embedder.embedded(request):
                        return await (await spaces.host(request.space)).call(operation, request)
                host = spaces.hosts.get(request.space or "default") or await spaces.host(request.space)
                return await host.call(operation, request)
            except Exception as error:
                await _abort(context, error)

        return handle

    async def _batch(self, received: bytes, context: Context) -> bytes:
        try:
            batch = BatchRequest.FromString(received)
            commands = commands_of(batch, received, self._spaces.settings.limits.batch_operations)
            host = await self._spaces.host(batch.space)
            return await host.batch(batch, commands)
        except Refuse as refuse:
            return BatchResponse(refusal=refuse.refusal).SerializeToString()
        except Exception as error:
            await _abort(context, error)

    async def _pipeline(self, _: object, context: Context) -> None:
        # One batch at a time for each stream, which caps the work that a caller can have in flight.
        while (batch := await context.read()) is not grpc.aio.EOF:
            await context.write(await self._batch(batch, context))


async def _abort(context: Context, error: Exception) -> NoReturn:
    code = _CODES.get(type(error))
    if code is None:
        log.error("a call failed", exc_info=error)
    await context.abort(code or grpc.StatusCode.INTERNAL, str(error)[:_DETAILS_LENGTH])
    raise AssertionError("abort returned")
