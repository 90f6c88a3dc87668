"""Passing on the caller's OpenTelemetry span. A program that has not imported OpenTelemetry never loads it."""

import sys
from typing import Any

MODULE = "opentelemetry.trace"


class Traced(dict[str, Any]):
    """A request's fields, with the span that was current when the call was made, and not when it is sent."""

    __slots__ = ("traceparent",)
    traceparent: str


def with_current_span(fields: dict[str, Any]) -> dict[str, Any]:
    current = getattr(sys.modules.get(MODULE), "get_current_span", None)  # it may be half imported
    if current is None or not (span := current().get_span_context()).is_valid:
        return fields
    traced = Traced(fields)
    traced.traceparent = f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    return traced


def parent_of(fields: dict[str, Any]) -> str:
    return fields.traceparent if type(fields) is Traced else ""
