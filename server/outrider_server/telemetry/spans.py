"""A span for each call, under the caller's. It carries names and outcomes, never values, messages or tokens."""

import os
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse, Result
from outrider_core.engine.operations import OPERATIONS, Operation
from outrider_core.rules.shared.outcomes import reason_name
from outrider_server.api.auth import Headers
from outrider_server.api.entry import Serve
from outrider_server.api.failures import code_named, code_of
from outrider_server.text import printable

NAME_LENGTH = 256

# The headers `traceparent` and `tracestate`.
_Parent = dict[str, str]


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
        # The older conventions and the current ones give `rpc.method` different values, so one must be chosen.
        opted_in = os.environ.get("OTEL_SEMCONV_STABILITY_OPT_IN", "").replace(" ", "").split(",")
        self._has_full_names = not {"rpc", "rpc/dup"}.isdisjoint(opted_in)

    def close(self) -> None:
        """Sends what is left."""
        self._provider.shutdown()

    def around(self, serve: Serve) -> Serve:
        async def traced(operation: Operation | None, received: bytes, headers: Headers) -> Any:
            parent = {key: str(value) for key, value in headers() or () if key in ("traceparent", "tracestate")}
            request = _parsed(operation.request_type if operation else BatchRequest, received)
            own, spans = self._open(operation, request, parent)
            try:
                response = await serve(operation, received, headers)
                if operation:
                    _note_response(spans[0], response)
                results = BatchResponse.FromString(response).results if own else ()
                for index, span in own.items():
                    _note_result(span, results[index] if index < len(results) else Result())
                return response
            except BaseException as error:
                status = code_of(error).grpc if isinstance(error, Exception) else "CANCELLED"
                for span in spans:
                    _note_failure(span, status)
                raise
            finally:
                for span in spans:
                    span.end()

        return traced

    def _open(self, operation: Operation | None, request: Any, parent: _Parent) -> tuple[dict[int, Span], list[Span]]:
        """In a batch, a call that names its own parent gets a span, and the others share one.

        Gives the first kind by their places in the batch, and then all the spans.
        """
        if operation:
            return {}, [self._start(operation, request, request.space, parent)]
        own = {
            index: self._start(OPERATIONS[name], getattr(call, name), request.space, {"traceparent": its_own})
            for index, (call, its_own) in enumerate(zip(request.calls, request.traceparents, strict=False))
            if its_own and (name := call.WhichOneof("request"))
        }
        spans = list(own.values())
        if others := len(request.calls) - len(own):
            facts = {"outrider.space": _shown(request.space or "default"), "outrider.calls": others}
            spans.append(self._span("outrider.v1.PipelineService", "Batch", parent, facts))
        return own, spans

    def _start(self, operation: Operation, request: Any, space: str, parent: _Parent) -> Span:
        names = {
            "space": space or "default",
            "task": getattr(request, "task", ""),
            "agent": getattr(request, "agent", ""),
        }
        facts = {f"outrider.{field}": _shown(name) for field, name in names.items() if name}
        return self._span(operation.method.containing_service.full_name, operation.method.name, parent, facts)

    def _span(self, service: str, method: str, parent: _Parent, facts: dict[str, Any]) -> Span:
        older = {"rpc.system": "grpc", "rpc.service": service}
        name = f"{service}/{method}" if self._has_full_names else method
        attributes = {**older, "rpc.system.name": "grpc", "rpc.method": name, "rpc.status_code": "OK", **facts}
        context = self._propagator.extract(parent)
        return self._tracer.start_span(f"{service}/{method}", context, SpanKind.SERVER, attributes)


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


def _shown(name: str) -> str:
    return printable(name[:NAME_LENGTH])


def _note_failure(span: Span, status: str) -> None:
    span.set_status(StatusCode.ERROR, status)
    span.set_attributes({"rpc.status_code": status, "error.type": status})


def _note_response(span: Span, response: Any) -> None:
    """A refusal is the sidecar doing its job, so it is no error."""
    if response.HasField("refusal"):
        span.set_attribute("outrider.refusal", reason_name(response.refusal.reason))


def _note_result(span: Span, result: Result) -> None:
    kind = result.WhichOneof("response")
    if kind in ("invalid", "forbidden"):
        _note_failure(span, code_named(kind).grpc)
    elif kind is None or kind == "send_alone":
        span.set_attribute("outrider.deferred", True)
    else:
        _note_response(span, getattr(result, kind))
