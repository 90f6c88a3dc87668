"""Budgets for an hour, a day, a week or a month: a space's, and each label's. Periods follow wall time, in UTC.

A wall clock can be wrong, so an account keeps its last few periods. What was spent in a period that now lies ahead
counts in the present one, and is forgotten after that. A clock that jumps and comes back therefore neither blocks a
budget for days nor wipes what had been spent.
"""

from calendar import timegm
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from outrider.v1 import tasks_pb2 as pb
from outrider_core.patterns import closest
from outrider_core.rules.shared import Call, quoted
from outrider_core.settings import DAY, HOUR, SpaceBudget
from outrider_core.state import counters
from outrider_core.state.events import Account, Alert, Label, Period
from outrider_core.state.world import Task

WHOLE_SPACE: Label = ("", "")
NEARLY = 0.8
_LENGTHS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 31 * DAY}
_FIRST_MONDAY = 4 * DAY
_PERIODS_KEPT = 4


class Share(NamedTuple):
    """A budget, and whose it is."""

    label: Label
    budget: SpaceBudget

    @property
    def name(self) -> str:
        return "" if self.label == WHOLE_SPACE else "=".join(self.label)

    @property
    def owner(self) -> str:
        return f"label {quoted(self.name)}" if self.name else "the space"

    @property
    def section(self) -> str:
        return "label_budgets" if self.name else "space_budgets"


class Cap(Struct, frozen=True, gc=False):
    share: Share
    counter: int
    most: int
    used: int
    held: int

    @property
    def left(self) -> int:
        return max(self.most - self.used - self.held, 0)


def share_of(call: Call, label: Label) -> Share | None:
    space = call.space
    budget = space.budget if label == WHOLE_SPACE else closest(space.settings.label_budgets.get(label[0], {}), label[1])
    return Share(label, budget) if budget else None


def shares(call: Call, task: Task) -> Sequence[Share]:
    if not call.space.has_periods:
        return ()
    if task.shares[0] is not call.space.settings:
        task.shares = (
            call.space.settings,
            [it for label in (WHOLE_SPACE, *task.labels) if (it := share_of(call, label))],
        )
    found: Sequence[Share] = task.shares[1]
    return found


def caps(call: Call, task: Task) -> list[Cap]:
    found = []
    for share in shares(call, task):
        found += caps_of(call, share)
    return found


def caps_of(call: Call, share: Share) -> list[Cap]:
    world, (label, budget) = call.world, share
    tokens = cost = 0
    if account := world.accounts.get(label):
        start = call.space.period_starts[budget.per]
        for period in account.periods:
            if period.started_at >= start:
                tokens, cost = tokens + period.tokens, cost + period.cost
    held = (world.held_tokens, world.held_cost) if label == WHOLE_SPACE else world.held_by_label.get(label, (0, 0))
    found = [] if budget.max_tokens is None else [Cap(share, counters.TOKENS, budget.max_tokens, tokens, held[0])]
    if budget.max_cost_micros is not None:
        found.append(Cap(share, counters.COST, budget.max_cost_micros, cost, held[1]))
    return found


def span(per: str, wall: float) -> tuple[float, float]:
    """When the period that holds this time starts and ends."""
    return _span(per, wall // HOUR * HOUR)


@lru_cache(maxsize=64)
def _span(per: str, hour: float) -> tuple[float, float]:
    if per != "month":
        length = _LENGTHS[per]
        start = hour - (hour - _FIRST_MONDAY) % length
        return start, start + length
    guess = int(hour // (365.2425 / 12 * DAY))
    starts = [timegm((1970 + month // 12, month % 12 + 1, 1, 0, 0, 0)) for month in range(guess - 1, guess + 3)]
    return max(it for it in starts if it <= hour), min(it for it in starts if it > hour)


def count(call: Call, share: Share, tokens: int, cost: int, charged_at: float) -> None:
    """Adds to the period's spending. A refund gives `charged_at`, and is ignored if that was an earlier period."""
    label, budget = share
    start = call.space.period_starts[budget.per]
    if not (tokens or cost) or 0 < charged_at < start:
        return
    earlier, last = _latest(call, share, start)
    tokens, cost = last.tokens + tokens, last.cost + cost
    last = Period(last.started_at, tokens if tokens > 0 else 0, cost if cost > 0 else 0, last.ahead_of, last.alerted)
    call.emit(Account(label, (*earlier, last), _closing_time(call, budget.per)))
    if budget.alert and last.alerted < 100 and call.space.settings.escalation.has_webhook:
        alert(call, share)


def _latest(call: Call, share: Share, start: float) -> tuple[tuple[Period, ...], Period]:
    """The periods to keep, and the one that spending goes to."""
    periods = account.periods if (account := call.world.accounts.get(share.label)) else ()
    if periods and periods[-1].started_at >= start:
        return periods[:-1], periods[-1]
    return periods[1 - _PERIODS_KEPT :], Period(start)


def _closing_time(call: Call, per: str) -> float:
    """When an unused account is closed. It is on the space clock, so a wrong wall clock cannot close one early."""
    return call.world.now + 2 * _LENGTHS[per]


def close(call: Call, _: str, label: Label) -> None:
    call.emit(Account(label, ()))


def follow_clock(call: Call) -> None:
    """For when the wall clock is in another hour. It marks periods that lie ahead, and drops those marked before."""
    wall = call.space.wall
    call.space.period_starts = {per: span(per, wall)[0] for per in _LENGTHS}
    for account in list(call.world.accounts.values()):
        if account.due and not any(it.started_at > wall or it.ahead_of for it in account.periods):
            continue
        per = share.budget.per if (share := share_of(call, account.label)) else "day"
        start = span(per, wall)[0]
        periods = tuple(
            replace(it, ahead_of=start if it.started_at > wall else 0.0)
            for it in account.periods
            if not (it.started_at > wall and 0 < it.ahead_of < start)
        )
        if periods != account.periods or not account.due:
            call.emit(Account(account.label, periods, _closing_time(call, per) if periods else 0.0))


def used_share(call: Call, share: Share) -> float:
    return max((cap.used / cap.most if cap.most else 1.0 for cap in caps_of(call, share)), default=0.0)


def alert(call: Call, share: Share, has_refused: bool = False) -> None:
    """Each level is told once in a period. Holds keep spending short of 100%, so a refusal near it counts as that."""
    if (used := used_share(call, share)) < NEARLY or not call.space.settings.escalation.has_webhook:
        return
    earlier, last = _latest(call, share, call.space.period_starts[share.budget.per])
    for percent in (80, 100) if used >= 1 or has_refused else (80,):
        if percent > last.alerted:
            facts = describe(call, share).SerializeToString()
            call.emit(Alert(call.next_number(), percent, facts, sentence(call, share), call.world.now + DAY))
            last = replace(last, alerted=percent)
            call.emit(Account(share.label, (*earlier, last), _closing_time(call, share.budget.per)))


def end_alert(call: Call, _: str, alert_id: int) -> None:
    call.emit(Alert(alert_id))


def describe(call: Call, share: Share) -> pb.PeriodBudget:
    out = pb.PeriodBudget(label=share.name, per=share.budget.per, ends_at=span(share.budget.per, call.space.wall)[1])
    for cap in caps_of(call, share):
        for amounts, amount in ((out.limits, cap.most), (out.spent, cap.used), (out.remaining, cap.left)):
            setattr(amounts, counters.LIMITED[cap.counter], amount)
    return out


def sentence(call: Call, share: Share) -> str:
    return f"{share.owner} has used " + ", and ".join(used_of(call, cap) for cap in caps_of(call, share))


def used_of(call: Call, cap: Cap) -> str:
    return (
        f"{figure(call, cap.counter, cap.used)} of this {cap.share.budget.per}'s {amount(call, cap.counter, cap.most)}"
    )


def figure(call: Call, counter: int, number: float) -> str:
    """A number for a message. Money has its currency, and other counters have no unit."""
    return call.money(number) if counter == counters.COST else f"{number:,.0f}"


def amount(call: Call, counter: int, number: float) -> str:
    unit = "" if counter == counters.COST else " " + counters.LIMITED[counter].replace("_", " ")
    return figure(call, counter, number) + unit
