"""Figures and times as the tables show them."""

from datetime import datetime


def money(micros: int) -> str:
    """In the currency of `prices`, exactly."""
    whole, part = divmod(micros, 1_000_000)
    return f"{whole:,}.{f'{part:06}'.rstrip('0'):0<2}"


def marked_money(micros: int, estimated_tokens: int, unpriced_tokens: int) -> str:
    """Money that is not all from the provider's own counts, or leaves out a model, says so."""
    if unpriced_tokens and not micros:
        return "unpriced"
    marks = ["estimated"] * bool(estimated_tokens) + ["unpriced"] * bool(unpriced_tokens)
    return money(micros) + (f" (partly {' and '.join(marks)})" if marks else "")


def out_of(used: int | None, limit: int | None) -> str:
    return f"{used or 0:,}" if limit is None else f"{used or 0:,} of {limit:,}"


def local_time(at: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(at).isoformat(" ", precision)
