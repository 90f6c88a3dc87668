from typing import Any

from outrider import _wire
from outrider.errors import BudgetExceeded, OutriderError, Refused, Unavailable
from outrider.models import Refusal

_OVER_BUDGET = "The budget for this work has run out."
_LOOPING = "The work was going round in circles."
_UNAVAILABLE = "The work cannot go on right now."
# An end user may read these, so they name no setting, command, task or address.
_CAUSES = {
    **dict.fromkeys(_wire.BUDGET_REASONS, _OVER_BUDGET),
    **dict.fromkeys(("repeat", "cycle", "near_repeat", "ping_pong", "polite_echo", "polling_deadline"), _LOOPING),
    "time_limit": "The time for this work has run out.",
    "held": "Other work is using the budget right now.",
    "paused": "The work has been paused.",
    "task_suspended": "The work is waiting for a person's decision.",
    "task_ended": "The work has been ended.",
    "talk": "That agent may not be contacted.",
}


class Stopped(Refused):
    """An adapter has ended a run. `work` is the task's latest answer or tool result, and `text` adds the reason to it.

    `text` is fit for an end user. The exception's own message is for the operator, and says what to change.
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
        return f"Stopped by Outrider ({self.reason}): {_CAUSES.get(self.reason, _UNAVAILABLE)}{work}"


class _OverBudget(Stopped, BudgetExceeded):
    pass


class _Unanswered(Stopped, Unavailable):
    pass


def stopped_by(error: OutriderError, work: str) -> Stopped:
    if not isinstance(error, Refused):
        return _Unanswered(Refusal("unavailable", str(error)), work)
    return (_OverBudget if error.reason in _wire.BUDGET_REASONS else Stopped)(error.refusal, work)
