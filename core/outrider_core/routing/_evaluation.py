"""The state of one evaluation: the work it may still do, its loop variables, and the values it saw."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from outrider_core.routing.context import Context

# Counted, not timed, so that a condition fails or passes alike on every machine.
# The prices are set so that no unit takes much more than a fifth of a microsecond.
MAX_WORK = 1_000_000
# Characters to a unit of work. Text that is built costs more than text that is scanned, which bounds memory.
SCANNING = 64
BUILDING = 4
_FLOAT_CHARACTERS = 24
# The work of opening a list or dict, on top of a unit for each thing in it.
_OPENING = 5
# The work for each member of a set, which is sorted whenever it is read.
_SORTING = 4

KEYS, VALUES, ITEMS = type({0: 0}.keys()), type({0: 0}.values()), type({0: 0}.items())
COLLECTIONS = (list, tuple, dict, set, KEYS, VALUES, ITEMS)


class EvaluationError(Exception):
    """A condition gave no answer for this context."""


class Visits(dict[str, int]):
    """A stage that was never visited reads as 0."""

    def __missing__(self, stage: str) -> int:
        return 0

    def get(self, stage: str, default: Any = 0, /) -> Any:
        return super().get(stage, default)


class Set(set[Any]):
    """A set with one order in every process, so that string hashing cannot sway a route."""

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=repr))

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, self)) + "}"


class Evaluation:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.work_left = MAX_WORK
        self.variables: dict[str, Any] = {}
        self.seen: dict[str, Any] = {}

    @cached_property
    def visits(self) -> Visits:
        return Visits(self.context.visits)

    @cached_property
    def labels(self) -> dict[str, str]:
        return dict(self.context.labels)

    @cached_property
    def history(self) -> list[Any]:
        self.spend(len(history := list(self.context.history)))
        return history

    def spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0:
            raise EvaluationError(
                f"the work limit of {MAX_WORK:,} operations was reached; have a worker put a summary in the payload"
            )

    def spend_on(self, value: object, rate: int = SCANNING) -> None:
        """Pay, in advance, for touching all of `value`."""
        if type(value) is str:
            self.spend(text_work(value, rate))
            return
        pending: list[Iterable[Any]] = [(value,)]
        while pending:
            work = 0
            for item in pending.pop():
                kind = type(item)
                if kind is str:
                    work += (len(item) if item.isascii() else 4 * len(item)) // rate
                elif kind is int:
                    work += item.bit_length() // rate
                elif kind is float:
                    work += _FLOAT_CHARACTERS // rate
                elif isinstance(item, COLLECTIONS):
                    self.spend(_OPENING + len(item) * (2 if kind is dict else _SORTING if kind is Set else 1))
                    pending.append(set.__iter__(item) if isinstance(item, Set) else item)
                    if isinstance(item, dict):
                        pending.append(item.values())
            self.spend(work)


def text_work(text: str, rate: int = SCANNING) -> int:
    # Beyond ASCII a character takes up to four bytes, and case mapping is slower.
    return (len(text) if text.isascii() else 4 * len(text)) // rate


def kind_of(value: object) -> str:
    """A value's type, in the words of an error message."""
    if value is None:
        return "None"
    kinds = ((bool, "a boolean"), ((int, float), "a number"), (str, "a string"), (dict, "a dict"), (list, "a list"))
    return next((name for kind, name in kinds if isinstance(value, kind)), f"a {type(value).__name__.lower()}")
