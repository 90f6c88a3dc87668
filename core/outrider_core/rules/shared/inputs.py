"""Checks on what a request carries. Each names the field and the cause."""

from collections.abc import Mapping
from typing import Any

import msgspec

from outrider.v1 import common_pb2 as common
from outrider_core.native.board import json_depth
from outrider_core.rules.shared.call import Call
from outrider_core.rules.shared.outcomes import Invalid, over_limit
from outrider_core.state import counters
from outrider_core.units import MAX_AMOUNT, MAX_SECONDS

# Small enough that totals stay far from overflow.
MAX_SPEND = 10**12

_parse = msgspec.json.Decoder().decode


def name(call: Call, field: str, text: str) -> str:
    """A key or name that must be given."""
    if not text:
        raise Invalid(f"{field} is required")
    return text if 4 * len(text) <= call.limits.name_bytes else optional_name(call, field, text)


def optional_name(call: Call, field: str, text: str) -> str:
    limit = call.limits.name_bytes
    if 4 * len(text) > limit and (size := len(text.encode())) > limit:
        raise over_limit(common.REASON_TOO_LARGE, f"the size of {field} in bytes", size, "limits.name_bytes", limit)
    return text


def value(call: Call, field: str, data: bytes) -> bytes:
    limit = call.limits.value_bytes
    if len(data) > limit:
        what = f"the size of {field} in bytes"
        raise over_limit(common.REASON_TOO_LARGE, what, len(data), "limits.value_bytes", limit)
    return data


def parsed(call: Call, field: str, data: bytes) -> Any:
    limits = call.limits
    if len(data) > limits.value_bytes:
        value(call, field, data)
    if (depth := json_depth(data)) > limits.json_depth:
        what = f"the nesting of {field}"
        raise over_limit(common.REASON_TOO_LARGE, what, depth, "limits.json_depth", limits.json_depth)
    try:
        return _parse(data)
    except msgspec.MsgspecError as error:
        raise Invalid(f"{field} is not valid JSON with finite numbers: {str(error)[:200]}") from None


def json(call: Call, field: str, text: str) -> bytes:
    data = text.encode()
    parsed(call, field, data)
    return data


def json_object(call: Call, field: str, text: str) -> dict[str, Any]:
    found = parsed(call, field, text.encode()) if text else {}
    if not isinstance(found, dict):
        raise Invalid(f"{field} must be a JSON object, not {type(found).__name__}")
    return found


def count(call: Call, field: str, how_many: int) -> None:
    limit = call.limits.batch_operations
    if how_many > limit:
        raise over_limit(common.REASON_TOO_LARGE, f"the number of {field}", how_many, "limits.batch_operations", limit)


def labels(call: Call, given: Mapping[str, str]) -> dict[str, str]:
    count(call, "labels", len(given))
    return {name(call, "a label", key): optional_name(call, "a label", given[key]) for key in sorted(given)}


def seconds(field: str, span: float) -> float:
    if not 0 <= span <= MAX_SECONDS:  # also false for NaN
        raise Invalid(f"{field} must be between 0 and {MAX_SECONDS:,} seconds, not {span}")
    return span


def amount(field: str, number: int, most: int = MAX_SPEND) -> int:
    if not 0 <= number <= most:
        raise Invalid(f"{field} must be between 0 and {most:,}, not {number:,}")
    return number


def amounts(field: str, given: common.Amounts) -> tuple[list[int | None], float | None]:
    """The limited counters, in order, and the seconds; None for each that is absent."""
    present = {descriptor.name: number for descriptor, number in given.ListFields()}
    counts = [
        amount(f"{field}.{key}", present[key], MAX_AMOUNT) if key in present else None for key in counters.LIMITED
    ]
    return counts, seconds(f"{field}.time", given.time) if "time" in present else None
