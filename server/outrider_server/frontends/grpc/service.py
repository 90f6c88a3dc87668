"""The RPCs. Each operation of the core gets one, named by its descriptor, which passes its bytes to the entry."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from grpc_reflection.v1alpha import reflection

from outrider_server.api.auth import Unauthenticated
from outrider_server.api.entry import Entry
from outrider_server.frontends import methods


def handlers(entry: Entry) -> dict[str, dict[str, "grpc.RpcMethodHandler[Any, Any]"]]:
    """By service name, then method name."""
    found: dict[str, dict[str, grpc.RpcMethodHandler[Any, Any]]] = defaultdict(dict)

    async def pipeline(_: object, context: Any) -> None:
        await _require_token(entry, context)
        answer = _aborting(entry, entry.streamed_batch)
        while (batch := await context.read()) is not grpc.aio.EOF:
            await context.write(await answer(batch, context))

    for path, answer in methods.by_path(entry).items():
        _, service, method = path.split("/")
        found[service][method] = grpc.unary_unary_rpc_method_handler(_aborting(entry, answer), None, methods.serialised)
    found["outrider.v1.PipelineService"]["Pipeline"] = grpc.stream_stream_rpc_method_handler(pipeline)
    return found


def _aborting(entry: Entry, answer: methods.Answer) -> Callable[[Any, Any], Awaitable[Any]]:
    async def handle(received: bytes, context: Any) -> Any:
        try:
            return await answer(received, context.invocation_metadata)
        except Exception as error:
            code, message = entry.failure(error)
        # gRPC keeps the abort in a reference cycle, so whatever this frame still holds stays until a collection.
        del received
        return await context.abort(grpc.StatusCode[code.grpc], message)

    return handle


async def _require_token(entry: Entry, context: Any) -> None:
    try:
        entry.authenticate(context.invocation_metadata)
    except Unauthenticated as error:
        code, message = entry.failure(error)
        await context.abort(grpc.StatusCode[code.grpc], message)


class Reflection(reflection.aio.ReflectionServicer):
    """gRPC's reflection, for callers with a token."""

    def __init__(self, names: list[str], entry: Entry) -> None:
        super().__init__(names)
        self._entry = entry

    # The stubs take this generator for a coroutine.
    async def ServerReflectionInfo(self, requests: Any, context: Any) -> AsyncIterator[Any]:  # type: ignore[override]
        await _require_token(self._entry, context)
        async for response in super().ServerReflectionInfo(requests, context):  # type: ignore[attr-defined]
            await _require_token(self._entry, context)
            yield response
