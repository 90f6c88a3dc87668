"""Warnings about conditions on a token budget that the workflow may not have."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from outrider_core.routing.checks import Finding, each_rule
from outrider_core.routing.conditions import syntax_tree
from outrider_core.routing.table import Workflow
from outrider_core.settings import Settings
from outrider_server.config.situation import budget_limits


def budget_warnings(settings: Settings, workflow: Workflow) -> Iterator[Finding]:
    tokens, _ = budget_limits(settings, workflow)
    if tokens is None:
        return
    has = f"a run has only {tokens:,} tokens"
    if workflow.limits.tokens is None:
        has += f", from profile {workflow.profile!r}, since the workflow sets no limits.tokens"
    # Nobody chose this limit, so the table may well have been written for another.
    is_unchosen = workflow.limits.tokens is None and workflow.profile not in settings.profiles
    for path, rule in each_rule(workflow):
        nodes = list(ast.walk(syntax_tree(rule.condition or "True")))
        if (most := max(_thresholds(nodes), default=0)) > tokens:
            yield Finding((*path, "condition"), f"rule {rule.id} compares the budget with {most:,}, but {has}")
        elif is_unchosen and any(map(_reads_tokens, nodes)):
            yield Finding((*path, "condition"), f"rule {rule.id} reads the budget, and {has}")


def _reads_tokens(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(ast.Attribute(attr="budget"), "limit" | "spent" | "remaining"):
            return True
    return False


def _thresholds(nodes: list[ast.AST]) -> Iterator[float]:
    for comparison in (node for node in nodes if isinstance(node, ast.Compare)):
        for pair in pairwise([comparison.left, *comparison.comparators]):
            if any(map(_reads_tokens, pair)):
                values = (side.value for side in pair if isinstance(side, ast.Constant))
                yield from (value for value in values if isinstance(value, int | float))
