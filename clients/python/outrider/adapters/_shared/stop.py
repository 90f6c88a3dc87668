from typing import Any

from outrider import _wire
from outrider.errors import BudgetExceeded, OutriderError, Refused, Unavailable
from outrider.models import Refusal


class Stopped(Refused):
    """An adapter has ended a run. `work` is the task's latest answer or tool result, and `text` tells all of it.

    It is also a `BudgetExceeded` or an `Unavailable` where that is the cause.
    """

    def __init__(self, refusal: Refusal, work: str = "") -> None:
        super().__init__(refusal)
        self.work = work

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.refusal, self.work)

    @property
    def text(self) -> str:
        work = f"\n\nThe work so far:\n{self.work}" if self.work else ""
        return f"Stopped by Outrider ({self.reason}): {self}{work}"


class _OverBudget(Stopped, BudgetExceeded):
    pass


class _Unanswered(Stopped, Unavailable):
    pass


def stopped_by(error: OutriderError, work: str) -> Stopped:
    if not isinstance(error, Refused):
        return _Unanswered(Refusal("unavailable", str(error)), work)
    return (_OverBudget if error.reason in _wire.BUDGET_REASONS else Stopped)(error.refusal, work)
