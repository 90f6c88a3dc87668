"""A span for each call, under the caller's. It carries names and outcomes, never values, messages or tokens."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse, Result
from outrider_core.engine.operations import OPERATIONS, Operation
from outrider_core.rules.shared.outcomes import reason_name
from outrider_server.text import printable

NAME_LENGTH = 256

Context = grpc.aio.ServicerContext[Any, Any]
Handle = Callable[[bytes, Context], Awaitable[Any]]


class Spans:
    def __init__(self, over_grpc: bool) -> None:
        is_named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get(
            "OTEL_RESOURCE_ATTRIBUTES", ""
        )
        resource = Resource.create({} if is_named else {"service.name": "outrider"})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False, span_limits=SpanLimits())
        self._provider.add_span_processor(BatchSpanProcessor(_exporter(over_grpc)))
        self._tracer = self._provider.get_tracer("outrider")
        self._propagator = TraceContextTextMapPropagator()

    def close(self) -> None:
        """Sends what is left."""
        self._provider.shutdown()

    def around_call(self, operation: Operation, handle: Handle) -> Handle:
        async def traced(received: bytes, context: Context) -> Any:
            request = _parsed(operation.request_type, received)
            span = self._start(operation, request, request.space, _trace_headers(context))
            try:
                _note_response(span, response := await handle(received, context))
                return response
            except BaseException:
                _note_failure(span, context)
                raise
            finally:
                span.end()

        return traced

    def around_batch(self, handle: Handle) -> Handle:
        """A call that names its own parent gets a span; the others share one."""

        async def traced(received: bytes, context: Context) -> Any:
            batch = _parsed(BatchRequest, received)
            own = {
                index: self._start(OPERATIONS[name], getattr(call, name), batch.space, {"traceparent": parent})
                for index, (call, parent) in enumerate(zip(batch.calls, batch.traceparents, strict=False))
                if parent and (name := call.WhichOneof("request"))
            }
            spans = list(own.values())
            if others := len(batch.calls) - len(own):
                facts = {"outrider.space": _shown(batch.space or "default"), "outrider.calls": others}
                spans.append(self._span("outrider.v1.PipelineService", "Batch", _trace_headers(context), facts))
            try:
                reply = await handle(received, context)
                results = BatchResponse.FromString(reply).results if own else ()
                for index, span in own.items():
                    _note_result(span, results[index] if index < len(results) else Result())
                return reply
            except BaseException:
                for span in spans:
                    _note_failure(span, context)
                raise
            finally:
                for span in spans:
                    span.end()

        return traced

    def _start(self, operation: Operation, request: Any, space: str, headers: dict[str, str]) -> Span:
        names = {
            "space": space or "default",
            "task": getattr(request, "task", ""),
            "agent": getattr(request, "agent", ""),
        }
        facts = {f"outrider.{field}": _shown(name) for field, name in names.items() if name}
        return self._span(operation.method.containing_service.full_name, operation.method.name, headers, facts)

    def _span(self, service: str, method: str, headers: dict[str, str], facts: dict[str, Any]) -> Span:
        attributes = {"rpc.system": "grpc", "rpc.service": service, "rpc.method": method, **facts}
        parent = self._propagator.extract(headers)
        return self._tracer.start_span(f"{service}/{method}", parent, SpanKind.SERVER, attributes)


def _exporter(over_grpc: bool) -> SpanExporter:
    if over_grpc:
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as by_grpc

        return by_grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as by_http

    return by_http.OTLPSpanExporter()


def _parsed(message_type: Any, received: bytes) -> Any:
    try:
        return message_type.FromString(received)
    except DecodeError:  # the handler says so
        return message_type()


def _trace_headers(context: Context) -> dict[str, str]:
    headers: Any = context.invocation_metadata() or ()
    return {key: value for key, value in headers if key in ("traceparent", "tracestate")}


def _shown(name: str) -> str:
    return printable(name[:NAME_LENGTH])


def _note_response(span: Span, response: Any) -> None:
    """A refusal is the sidecar doing its job, so it is no error."""
    if response.HasField("refusal"):
        span.set_attribute("outrider.refusal", reason_name(response.refusal.reason))


def _note_result(span: Span, result: Result) -> None:
    kind = result.WhichOneof("response")
    if kind in ("invalid", "forbidden"):
        span.set_status(StatusCode.ERROR, "INVALID_ARGUMENT" if kind == "invalid" else "PERMISSION_DENIED")
    elif kind is None or kind == "send_alone":
        span.set_attribute("outrider.deferred", True)
    else:
        _note_response(span, getattr(result, kind))


def _note_failure(span: Span, context: Any) -> None:
    span.set_status(StatusCode.ERROR, getattr(context.code(), "name", "CANCELLED"))
