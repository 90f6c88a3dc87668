"""Holds, spending, and the accounts of spaces and labels."""

from typing import Literal

import msgspec

from outrider_core.state.events.base import RECORD_OVERHEAD, Event, Label


class Hold(Event, tag=20, frozen=True):
    """A hold outlives its lease, "charged" or "released", so that a late settlement can still correct it."""

    task: str
    id: int
    agent: str
    model: str
    tokens: int
    cost: int
    ttl: float
    due: float
    state: Literal["held", "charged", "released"] = "held"
    charged_at: float = 0.0
    cap: int = 0  # the cap on output that the call was given, or in shadow mode would have been
    is_cap_shadowed: bool = False

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.agent) + len(self.model)


class HoldEnded(Event, tag=21, frozen=True):
    task: str
    id: int


class Spent(Event, tag=22, frozen=True):
    task: str
    agent: str
    model: str
    amounts: tuple[int, ...]  # added to the counters; see `counters`
    at: float = 0.0  # 0 in a checkpoint, where it is a sum


class Curve(Event, tag=24, frozen=True):
    """A task's spending over time, its descendants' included; see `spending`. `Spent` events build it up."""

    task: str
    points: bytes = b""
    step: float = 0.1  # the least time between points
    next_at: float = 0.0  # spending from then on belongs to a new point
    spent_at: float = 0.0

    def weight(self) -> int:
        return len(self.points)


class PeriodSpent(Event, tag=23, frozen=True):
    """What the whole space had spent in one period. Only format 1 has these; an `Account` has taken their place."""

    started_at: float
    tokens: int
    cost: int


class Period(msgspec.Struct, array_like=True, frozen=True, gc=False):
    started_at: float
    tokens: int = 0
    cost: int = 0
    ahead_of: float = 0.0  # if the wall clock has gone back to before it: the start of the period that it went to
    alerted: int = 0  # the highest percentage that an alert has been raised for


class Account(Event, tag=26, frozen=True):
    """What a space or a label has spent in its latest periods. Without any, the account is closed."""

    label: Label
    periods: tuple[Period, ...]
    due: float = 0.0

    def weight(self) -> int:
        return 2 * RECORD_OVERHEAD + len(self.label[0]) + len(self.label[1])


class Alert(Event, tag=27, frozen=True):
    """A budget alert that the webhook has yet to accept. One without `budget` ends the alert that has its id."""

    id: int
    percent: int = 0
    budget: bytes = b""  # a PeriodBudget of the contract
    message: str = ""
    due: float = 0.0


# The start of an hour, an agent, a model, and then tokens and money.
HourLine = tuple[int, str, str, int, int]


class Hourly(Event, tag=28, frozen=True):
    """In a checkpoint: when a task spent what. It lets a purge take the task's labels out of the rollup."""

    task: str
    lines: tuple[HourLine, ...]


class Unreported(Event, tag=29, frozen=True):
    """Spending that is still to be added to the store's rollup. A `Spent` event implies one."""

    labels: tuple[Label, ...]
    lines: tuple[HourLine, ...]


class Reported(Event, tag=19, frozen=True):
    """This commit adds all unreported spending to the rollup."""


class StoredContext(Event, tag=25, frozen=True):
    """The size of a conversation that a provider keeps. Its name is hashed, so a purge need not find it."""

    digest: int
    tokens: int
    keep: int  # how many of the latest to keep
