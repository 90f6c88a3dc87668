"""The operators, functions and methods of conditions: Python's own, each paying for its work first."""

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from outrider_core.routing._evaluation import (
    BUILDING,
    COLLECTIONS,
    SCANNING,
    VALUES,
    Evaluation,
    EvaluationError,
    kind_of,
    text_work,
)

MAX_INTEGER_BITS = 1024
MAX_ROUNDING_DIGITS = 308
# Shorter text is compared for no more than the price of the comparison itself.
_SHORT = SCANNING // 4
# How many times slower than a plain scan it is to look each character up.
_SLOW_SCAN = 6

Comparison = Callable[[Evaluation, Any, Any], Any]


def number(value: Any) -> Any:
    """Arithmetic is for numbers alone: `'a' * n` and `'%9d' % n` allocate without bound."""
    if not isinstance(value, int | float):
        raise EvaluationError(f"arithmetic needs numbers, not {kind_of(value)}")
    if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        raise EvaluationError(f"arithmetic needs integers of at most {MAX_INTEGER_BITS} bits")
    return value


SIGNS: dict[type[ast.unaryop], Callable[[Any], Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos}
ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def _ordering(compare: Callable[[Any, Any], Any]) -> Comparison:
    def metered(run: Evaluation, left: Any, right: Any) -> Any:
        # A comparison ends when its shorter side does.
        kind = type(left)
        if kind is int or kind is float:
            pass
        elif kind is str:
            if len(left) >= _SHORT and isinstance(right, str):
                run.spend(min(text_work(left), text_work(right)))
        elif isinstance(left, COLLECTIONS) and isinstance(right, COLLECTIONS):
            run.spend_on(min(left, right, key=len))
        return compare(left, right)

    return metered


def _searches(run: Evaluation, whole: Any, wanted: Any = None, *rest: Any) -> None:
    if isinstance(whole, str) and isinstance(wanted, str):
        # Python may try the whole needle at each position, but only for needles of under 100 characters.
        run.spend(text_work(whole) * (1 + min(len(wanted), 100) // 16))
    else:
        run.spend_on(whole)


def _is_in(run: Evaluation, item: Any, whole: Any) -> bool:
    if isinstance(whole, str):
        _searches(run, whole, item)
    elif not isinstance(whole, list | tuple | VALUES):
        run.spend_on(item)
    elif isinstance(item, COLLECTIONS):
        run.spend_on(whole)
    else:
        run.spend(len(whole) * (1 + (text_work(item) if isinstance(item, str) else 0)) // 4)
    return item in whole


COMPARISONS: dict[type[ast.cmpop], Comparison] = {
    ast.Eq: _ordering(operator.eq),
    ast.NotEq: _ordering(operator.ne),
    ast.Lt: _ordering(operator.lt),
    ast.LtE: _ordering(operator.le),
    ast.Gt: _ordering(operator.gt),
    ast.GtE: _ordering(operator.ge),
    ast.In: _is_in,
    ast.NotIn: lambda run, item, whole: not _is_in(run, item, whole),
    ast.Is: lambda run, left, right: left is right,
    ast.IsNot: lambda run, left, right: left is not right,
}


def _free(run: Evaluation, *values: Any) -> None:
    pass


def _scans(run: Evaluation, *values: Any) -> None:
    for value in values:
        run.spend_on(value)


def _classifies(run: Evaluation, text: str) -> None:
    run.spend(_SLOW_SCAN * text_work(text))


def _builds(run: Evaluation, value: Any) -> None:
    run.spend_on(value, BUILDING)


def _iterates(run: Evaluation, *values: Any) -> None:
    # One string is taken a character at a time.
    run.spend_on(values, 1 if len(values) == 1 and isinstance(values[0], str) else SCANNING)


def _rounds(run: Evaluation, value: Any, digits: Any = None) -> None:
    number(value)
    # round(1, -n) computes 10 ** n.
    if digits is not None and abs(number(digits)) > MAX_ROUNDING_DIGITS:
        raise EvaluationError(f"round takes at most {MAX_ROUNDING_DIGITS} digits")
    if digits:
        run.spend(abs(int(digits)) // 4)


def _hashes(run: Evaluation, mapping: Any, key: Any, default: Any = None) -> None:
    run.spend_on(key)


def _matches_end(run: Evaluation, text: str, affix: Any) -> None:
    run.spend_on(affix)


def _strips(run: Evaluation, text: str, characters: Any = None) -> None:
    run.spend((1 + text_work(text)) * (_SLOW_SCAN + len(characters) // 8 if isinstance(characters, str) else 1))


def _replaces(run: Evaluation, text: str, old: Any, new: Any) -> None:
    _searches(run, text, old)
    run.spend(text_work(text))
    if isinstance(old, str) and isinstance(new, str):
        run.spend(text.count(old) * len(new))


class Callee(NamedTuple):
    """How many arguments a function or method takes, and how it pays for them."""

    fewest: int
    most: int
    pay: Callable[..., None]


FUNCTIONS: dict[str, tuple[Callable[..., Any], Callee]] = {
    "len": (len, Callee(1, 1, _free)),
    "bool": (bool, Callee(1, 1, _free)),
    "abs": (abs, Callee(1, 1, _scans)),
    "round": (round, Callee(1, 2, _rounds)),
    "int": (int, Callee(1, 1, _builds)),
    "float": (float, Callee(1, 1, _builds)),
    "str": (str, Callee(1, 1, _builds)),
    "min": (min, Callee(1, 100, _iterates)),
    "max": (max, Callee(1, 100, _iterates)),
    "sum": (sum, Callee(1, 1, _iterates)),
    "any": (any, Callee(1, 1, _iterates)),
    "all": (all, Callee(1, 1, _iterates)),
}

_TEXT_TESTS = ("isalnum", "isalpha", "isascii", "isdecimal", "isdigit", "islower", "isnumeric", "isspace", "isupper")
_TEXT_CHANGES = ("lower", "upper", "casefold", "splitlines")

# Each method is listed with the types that have it.
METHODS: dict[str, tuple[tuple[type, ...], Callee]] = {
    "get": ((dict,), Callee(1, 2, _hashes)),
    **dict.fromkeys(("keys", "values", "items"), ((dict,), Callee(0, 0, _free))),
    **dict.fromkeys(_TEXT_CHANGES, ((str,), Callee(0, 0, _scans))),
    **dict.fromkeys((*_TEXT_TESTS, "title", "capitalize"), ((str,), Callee(0, 0, _classifies))),
    **dict.fromkeys(("startswith", "endswith"), ((str,), Callee(1, 1, _matches_end))),
    **dict.fromkeys(("strip", "lstrip", "rstrip"), ((str,), Callee(0, 1, _strips))),
    **dict.fromkeys(("removeprefix", "removesuffix"), ((str,), Callee(1, 1, _scans))),
    "find": ((str,), Callee(1, 1, _searches)),
    "count": ((str, list, tuple), Callee(1, 1, _searches)),
    "split": ((str,), Callee(0, 2, _searches)),
    "replace": ((str,), Callee(2, 2, _replaces)),
}
# These make an object for each piece, and pay for the pieces once they are counted.
SPLITTERS = frozenset({"split", "splitlines"})
