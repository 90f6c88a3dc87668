"""What a condition sees as `ctx`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from outrider_core.units import MAX_AMOUNT


@dataclass(frozen=True, slots=True)
class BudgetView:
    """Tokens and money. With no limit, `remaining` is still a number, so `remaining > 500` needs no guard."""

    limit: int | None = None
    spent: int = 0
    remaining: int = MAX_AMOUNT
    cost_limit_micros: int | None = None
    cost_spent_micros: int = 0
    cost_remaining_micros: int = MAX_AMOUNT

    @classmethod
    def of(cls, limit: int | None, spent: int, cost_limit_micros: int | None, cost_spent_micros: int) -> Self:
        cost_remaining = _remaining(cost_limit_micros, cost_spent_micros)
        return cls(limit, spent, _remaining(limit, spent), cost_limit_micros, cost_spent_micros, cost_remaining)


def _remaining(limit: int | None, spent: int) -> int:
    return MAX_AMOUNT if limit is None else max(limit - spent, 0)


@dataclass(frozen=True, slots=True)
class Context:
    payload: Any
    stage: str
    visits: Mapping[str, int] = field(default_factory=dict)
    history: Iterable[Mapping[str, Any]] = field(default_factory=list)
    budget: BudgetView = field(default_factory=BudgetView)
    labels: Mapping[str, str] = field(default_factory=dict)
