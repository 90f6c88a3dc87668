"""The condition language: a subset of Python expressions, compiled to closures and never given to `eval`."""

import ast
import json
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from outrider_core.routing._compiler import Compiler
from outrider_core.routing._evaluation import ITEMS, KEYS, MAX_WORK, VALUES, Evaluation, EvaluationError, kind_of
from outrider_core.routing._preview import clip, preview
from outrider_core.routing._syntax import ConditionError, Source, suggestion
from outrider_core.routing.context import Context

__all__ = ["ConditionError", "Expression", "Result", "compile_expression", "suggestion", "syntax_tree"]

MAX_RECORDED_VALUES = 16
# Characters to a unit of work: the items may fill the largest payload, but not many times over.
_COPYING = 16


class Result(NamedTuple):
    value: Any
    values: dict[str, str]
    error: str
    work: int = 0


class Expression:
    """A compiled condition or `for_each`. Building one raises `ConditionError`; evaluating it never raises."""

    def __init__(self, text: str) -> None:
        source = Source(text)
        self._root = Compiler(source).compile(source.tree)

    def evaluate(self, context: Context) -> Result:
        return _guarded(self._root, context)

    def evaluate_items(self, context: Context) -> Result:
        """The value as a list of plain JSON that shares nothing with the payload."""
        return _guarded(self._items, context)

    def _items(self, run: Evaluation) -> Any:
        value = self._root(run)
        if not isinstance(value, (list, tuple, KEYS, VALUES, ITEMS)):
            raise EvaluationError(f"it gave {kind_of(value)}, not a list")
        run.spend_on(value, _COPYING)
        return json.loads(json.dumps(list(value), allow_nan=False))


def _guarded(evaluate: Callable[[Evaluation], Any], context: Context) -> Result:
    run = Evaluation(context)
    value, error = None, ""
    try:
        value = evaluate(run)
    except (EvaluationError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as failure:
        error = clip(str(failure))
    seen = islice(run.seen.items(), MAX_RECORDED_VALUES)
    return Result(value, {label: preview(found) for label, found in seen}, error, MAX_WORK - run.work_left)


# Kept here rather than on the rule, so that tables stay plain data and versions share their conditions.
@lru_cache(maxsize=16_384)
def compile_expression(text: str) -> Expression:
    return Expression(text)


def syntax_tree(text: str) -> ast.expr:
    return Source(text).tree
