"""Figures and times as the tables show them."""

from datetime import datetime


def money(micros: int) -> str:
    """In the currency of `prices`, exactly."""
    whole, part = divmod(micros, 1_000_000)
    return f"{whole:,}.{f'{part:06}'.rstrip('0'):0<2}"


def out_of(used: int | None, limit: int | None) -> str:
    return f"{used or 0:,}" if limit is None else f"{used or 0:,} of {limit:,}"


def local_time(at: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(at).isoformat(" ", precision)
