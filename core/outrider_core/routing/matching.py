"""Choosing the rule that a task follows from its stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from outrider_core.routing.conditions import ConditionError, Result, compile_expression
from outrider_core.routing.context import BudgetView, Context
from outrider_core.routing.table import Rule, Workflow

__all__ = ["BudgetView", "Choice", "Context", "Tried", "choose", "items_of"]

_WORK_FOR_A_RULE = 50  # for trying it and recording that


@dataclass(frozen=True, slots=True)
class Tried:
    """One rule's part in a decision. `values` maps each lookup or call to short JSON text of what it gave."""

    rule: str
    condition: str
    matched: bool
    values: dict[str, str]
    error: str = ""


@dataclass(frozen=True, slots=True)
class Choice:
    """With no `rule`, `error` says which expression failed, or the choice is unfinished, or nothing matched."""

    rule: Rule | None
    items: list[Any] | None
    tried: tuple[Tried, ...]
    error: str | None = None
    work: int = 0
    is_unfinished: bool = False


def choose(workflow: Workflow, context: Context, earlier: Sequence[Tried] = (), most_work: float = math.inf) -> Choice:
    """The first rule of the context's stage that matches. Never raises.

    It starts no rule once it has done `most_work`. Give that choice's `tried` as `earlier` to go on from there.
    """
    tried, work = list(earlier), 0
    for rule in workflow.stages.get(context.stage, ())[len(earlier) :]:
        if work >= most_work:
            return Choice(None, None, tuple(tried), work=work, is_unfinished=True)
        result = Result(True, {}, "") if rule.condition is None else _evaluate(rule.condition, context)
        matched, items, values, failed = bool(result.value), None, result.values, "condition"
        work += result.work + _WORK_FOR_A_RULE
        if matched and rule.for_each is not None:
            result = items_of(rule, context)
            items, values, failed, work = result.value, values | result.values, "for_each", work + result.work
        tried.append(Tried(rule.id, rule.condition or "", matched, values, result.error))
        if result.error:
            return Choice(None, None, tuple(tried), f"the {failed} of rule {rule.id} failed: {result.error}", work)
        if matched:
            return Choice(rule, items, tuple(tried), work=work)
    return Choice(None, None, tuple(tried), work=work)


def items_of(rule: Rule, context: Context) -> Result:
    return _evaluate(rule.for_each or "", context, as_items=True)


def _evaluate(text: str, context: Context, *, as_items: bool = False) -> Result:
    try:
        expression = compile_expression(text)
    except ConditionError as error:
        # A stored table may hold a condition that this release's loader would have refused.
        return Result(None, {}, error.cause)
    return expression.evaluate_items(context) if as_items else expression.evaluate(context)
