"""Choosing the rule that a task follows from its stage."""

from dataclasses import dataclass
from typing import Any

from outrider_core.routing.conditions import ConditionError, Result, compile_expression
from outrider_core.routing.context import BudgetView, Context
from outrider_core.routing.table import Rule, Workflow

__all__ = ["BudgetView", "Choice", "Context", "Tried", "choose"]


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
    """With no `rule`, either `error` says which expression failed, or nothing matched."""

    rule: Rule | None
    items: list[Any] | None
    tried: tuple[Tried, ...]
    error: str | None = None


def choose(workflow: Workflow, context: Context) -> Choice:
    """The first rule of the context's stage that matches. Never raises."""
    tried: list[Tried] = []
    for rule in workflow.stages.get(context.stage, ()):
        value, values, error = Result(True, {}, "") if rule.condition is None else _evaluate(rule.condition, context)
        matched, items, failed = bool(value), None, "condition"
        if matched and rule.for_each is not None:
            items, item_values, error = _evaluate(rule.for_each, context, as_items=True)
            values, failed = values | item_values, "for_each"
        tried.append(Tried(rule.id, rule.condition or "", matched, values, error))
        if error:
            return Choice(None, None, tuple(tried), f"the {failed} of rule {rule.id} failed: {error}")
        if matched:
            return Choice(rule, items, tuple(tried))
    return Choice(None, None, tuple(tried))


def _evaluate(text: str, context: Context, *, as_items: bool = False) -> Result:
    try:
        expression = compile_expression(text)
    except ConditionError as error:
        # A stored table may hold a condition that this release's loader would have refused.
        return Result(None, {}, error.cause)
    return expression.evaluate_items(context) if as_items else expression.evaluate(context)
