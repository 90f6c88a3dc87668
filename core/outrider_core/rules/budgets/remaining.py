"""How much of its tokens, money, turns, tool calls and time a task has left."""

from collections.abc import Sequence

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider_core.rules.budgets import periods
from outrider_core.rules.shared import Call
from outrider_core.state import counters
from outrider_core.state.world import Task


def fill_remaining(call: Call, task: Task, out: common.Amounts) -> None:
    """The least that the task, its ancestors, its labels and its space have left."""
    left = task.budget.remaining()
    for cap in periods.caps(call, task):
        own = left[cap.counter]
        left[cap.counter] = cap.left if own is None else min(own, cap.left)
    fill_amounts(out, left, seconds_left(call, task))


def fill_amounts(out: common.Amounts, counts: Sequence[int | None], seconds: float | None = None) -> None:
    for name, count in zip(counters.LIMITED, counts, strict=False):
        if count is not None:
            setattr(out, name, count)
    if seconds is not None:
        out.time = seconds


def elapsed(call: Call, task: Task) -> float:
    """Running time, which stands still while the task or an ancestor is suspended, or it waits for a person."""
    since = [member.record.suspended_since for member in task.lineage() if member.record.state == "suspended"]
    if task.record.awaiting_since is not None:
        since.append(task.record.awaiting_since)
    return max(min(since, default=call.world.now) - task.record.started, 0.0)


def restart_clocks(call: Call, task: Task) -> None:
    """Work in a running task shows that neither it nor its ancestors are waiting for a person any longer."""
    for member in task.lineage():
        if member.record.awaiting_since is not None:
            call.emit(replace(member.record, started=call.world.now - elapsed(call, member), awaiting_since=None))


def seconds_left(call: Call, task: Task) -> float | None:
    least = None
    for member in task.lineage():
        if (limit := member.record.max_seconds) is not None:
            left = 0.0 if member.ended else max(limit - elapsed(call, member), 0.0)
            least = left if least is None else min(least, left)
    return least
