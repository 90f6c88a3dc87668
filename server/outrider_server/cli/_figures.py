"""Figures and times as people read and type them."""

import re
import time
from datetime import datetime
from decimal import Decimal

from outrider_core.units import money
from outrider_server.cli._output import fail


def micros_of(flag: str, text: str) -> int:
    """Money as a person types it."""
    if not re.fullmatch(r"\d{1,9}(\.\d{0,6})?|\.\d{1,6}", amount := text.strip().removeprefix("$"), re.ASCII):
        fail(f"{flag} takes money in whole units, such as 5 or 0.25, with at most six decimals, not {text!r}")
    return int(Decimal(amount) * 1_000_000)


def marked_money(micros: int, estimated_tokens: int, unpriced_tokens: int, currency: str = "") -> str:
    """Money that is not all from the provider's own counts, or leaves out a model, says so."""
    if unpriced_tokens and not micros:
        return "unpriced"
    marks = ["estimated"] * bool(estimated_tokens) + ["unpriced"] * bool(unpriced_tokens)
    return money(micros, currency) + (f" (partly {' and '.join(marks)})" if marks else "")


def out_of(used: int | None, limit: int | None) -> str:
    return f"{used or 0:,}" if limit is None else f"{used or 0:,} of {limit:,}"


def local_time(at: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(at).isoformat(" ", precision)


def ago(at: float) -> str:
    seconds = max(time.time() - at, 0)
    unit, length = next((it for it in (("d", 86_400), ("h", 3_600), ("min", 60)) if seconds >= 2 * it[1]), ("s", 1))
    return f"{seconds // length:.0f} {unit}"
