"""Reading a value as the kind that its key calls for, with no guessing: `true` is no number, nor `1.000` a count."""

import math
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

from outrider_core.units import Unit
from outrider_server.config._document import BareScalar

_NUMBER = r"[0-9][0-9_]{0,24}(?:\.[0-9]{1,12})?"
_SECONDS: dict[str, Decimal | int] = {"ms": Decimal("0.001"), "s": 1, "m": 60, "h": 3_600, "d": 86_400}
_BYTES = {"B": 1, "kB": 10**3, "KB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_DURATION_PART = rf"({_NUMBER}) ?({'|'.join(_SECONDS)})"
DURATION_PATTERN = rf"^(?:{_DURATION_PART} ?)+$"
SIZE_PATTERN = rf"^({_NUMBER}) ?({'|'.join(_BYTES)})$"


def bare(value: Any) -> Any:
    return value.value if isinstance(value, BareScalar) else value


def is_blank(value: Any) -> bool:
    return isinstance(value, BareScalar) and not value.text


def describe(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    if isinstance(value, str):
        return f"the text {value[:60]!r}"
    return (value.text[:60] or "an empty value") if isinstance(value, BareScalar) else str(value)[:60]


def _expected(kind: str, value: Any) -> ValueError:
    return ValueError(f"expected {kind}, not {describe(value)}")


def text(value: Any) -> str:
    found = value.text if isinstance(value, BareScalar) else value
    if not isinstance(found, str) or not found:
        raise _expected("text", value)
    return found


def boolean(value: Any) -> bool:
    if isinstance(found := bare(value), bool):
        return found
    raise _expected("true or false", value)


def _unquoted(value: Any) -> Any:
    """Templates quote their numbers."""
    if isinstance(value, str) and re.fullmatch(_NUMBER, value):
        return (float if "." in value else int)(value.replace("_", ""))
    return bare(value)


def integer(value: Any, kind: str = "a whole number, such as 20_000") -> int:
    if type(found := _unquoted(value)) is int:
        return found
    raise _expected(kind, value)


def number(value: Any, kind: str = "a number") -> float:
    found = _unquoted(value)
    if (type(found) is int and found.bit_length() < 1_000) or (type(found) is float and math.isfinite(found)):
        return float(found)
    raise _expected(kind, value)


def decimal(value: Any) -> Decimal:
    approximate = number(value)
    try:
        return Decimal(text(value))
    except (InvalidOperation, ValueError):
        return Decimal(str(approximate))


def duration(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(DURATION_PATTERN, value):
        return float(sum(Decimal(amount) * _SECONDS[unit] for amount, unit in re.findall(_DURATION_PART, value)))
    return number(value, "seconds, or a duration such as 500ms, 30s, 5m, 1h30m or 7d")


def size(value: Any) -> int:
    if isinstance(value, str) and (found := re.fullmatch(SIZE_PATTERN, value)):
        return int(Decimal(found[1]) * _BYTES[found[2]])
    return integer(value, "bytes, or a size such as 64KiB or 2MiB")


def json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [json_value(item) for item in value]
    if isinstance(found := bare(value), float) and not math.isfinite(found):
        raise _expected("a finite number", value)
    return found


READERS: dict[Any, Callable[[Any], Any]] = {
    str: text,
    bool: boolean,
    int: integer,
    float: number,
    Decimal: decimal,
    Any: json_value,
    Unit.SECONDS: duration,
    Unit.BYTES: size,
}
