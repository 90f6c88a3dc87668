"""Spending over time, in bounded room: each point is a time and the totals then, and old points are thinned out."""

import struct
from typing import Any

from outrider_core.state import counters
from outrider_core.state.events import Curve
from outrider_core.state.world import Task

MOST_POINTS = 128

_POINT = struct.Struct(f"<d{len(counters.LIMITED)}q")


def points(task: Task) -> list[tuple[Any, ...]]:
    """Each is a time, followed by the counters that can be limited."""
    return list(_POINT.iter_unpack(_with_present(task)))


def begin_point(task: Task, at: float) -> Curve:
    """The curve with its present point closed, for spending that is about to be counted."""
    packed, step = _with_present(task), task.curve.step
    if len(packed) >= MOST_POINTS * _POINT.size:
        kept = list(_POINT.iter_unpack(packed))[1::2]
        packed = b"".join(_POINT.pack(*point) for point in kept)
        step = max(step, (at - kept[0][0]) / len(kept))
    return Curve(task.id, packed, step, at + step)


def _with_present(task: Task) -> bytes:
    if not task.spent_at:
        return b""
    return task.curve.points + _POINT.pack(task.spent_at, *task.budget.spent()[: len(counters.LIMITED)])
