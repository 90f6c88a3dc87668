"""A space's budget for the hour or the day. Periods follow wall time, in UTC."""

from collections.abc import Iterator
from typing import NamedTuple

from outrider_core.rules.shared import Call
from outrider_core.settings import DAY, HOUR, SpaceBudget
from outrider_core.state import counters
from outrider_core.state.events import PeriodSpent


class Cap(NamedTuple):
    counter: int
    most: int
    used: int
    held: int


def caps(call: Call, budget: SpaceBudget) -> Iterator[Cap]:
    world, period = call.world, _present(call, budget)
    if budget.max_tokens is not None:
        yield Cap(counters.TOKENS, budget.max_tokens, period.tokens, world.held_tokens)
    if budget.max_cost_micros is not None:
        yield Cap(counters.COST, budget.max_cost_micros, period.cost, world.held_cost)


def count(call: Call, budget: SpaceBudget, tokens: int, cost: int, charged_at: float) -> None:
    """Adds to the period's spending. A refund gives `charged_at`, and is ignored if that was an earlier period."""
    period = _present(call, budget)
    if (tokens or cost) and (not charged_at or charged_at >= period.started_at):
        call.emit(PeriodSpent(period.started_at, max(period.tokens + tokens, 0), max(period.cost + cost, 0)))


def seconds_to_next(call: Call, budget: SpaceBudget) -> float:
    length = _length(budget)
    return (_present(call, budget).started_at // length + 1) * length - call.space.wall


def _length(budget: SpaceBudget) -> float:
    return HOUR if budget.per == "hour" else DAY


def _present(call: Call, budget: SpaceBudget) -> PeriodSpent:
    """If the wall clock jumps back, an old period does not open again."""
    started_at = call.space.wall // _length(budget) * _length(budget)
    return PeriodSpent(started_at, 0, 0) if started_at > call.world.period.started_at else call.world.period
