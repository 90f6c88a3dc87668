"""The kinds of number that settings are made of. The config loader enforces their bounds."""

from enum import Enum
from typing import Annotated

from annotated_types import Ge, Gt, Le

# The largest integer that every language's JSON reader keeps exactly.
MAX_AMOUNT = 2**53 - 1
MAX_SECONDS = 10 * 365 * 86_400


class Unit(Enum):
    """Marks a number that a config file may write with a suffix, as in `5m` or `2MiB`."""

    SECONDS = "seconds"
    BYTES = "bytes"


Seconds = Annotated[float, Gt(0), Le(MAX_SECONDS), Unit.SECONDS]
Amount = Annotated[int, Ge(0), Le(MAX_AMOUNT)]
Count = Annotated[int, Ge(1), Le(MAX_AMOUNT)]
Size = Annotated[int, Ge(1), Le(MAX_AMOUNT), Unit.BYTES]
Share = Annotated[float, Gt(0), Le(1)]


def money(micros: float, currency: str = "") -> str:
    """As people read it: exactly, and in whole units."""
    whole, part = divmod(abs(round(micros)), 1_000_000)
    return f"{'-' * (micros < 0)}{whole:,}.{f'{part:06}'.rstrip('0'):0<2} {currency}".rstrip()
