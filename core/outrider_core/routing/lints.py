"""What is suspect in a workflow that `checks` has passed."""

import ast
import math
import unicodedata
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from outrider_core.routing._implication import Claim
from outrider_core.routing.checks import Finding, Path, each_rule
from outrider_core.routing.conditions import suggestion, syntax_tree
from outrider_core.routing.graph import agents, destinations, is_open, live_rules, reachable_stages, stages_that_end
from outrider_core.routing.table import Rule, Workflow

_MAX_CYCLES = 20
# Shadowing compares pairs of rules, so a very long stage is compared with its first rules only.
_MAX_EARLIER_RULES = 200
_STEP_OPTIONS = ("attempts", "timeout", "queue_timeout", "lease", "backoff", "max_parallel")


def find_warnings(workflow: Workflow) -> Iterator[Finding]:
    yield from _stages(workflow)
    yield from _cycles(workflow)
    for path, rule in each_rule(workflow):
        yield from _options(workflow, path, rule)
        yield from _visited_stages(workflow, path, rule)
        yield from _accents(path, rule)


def _stages(workflow: Workflow) -> Iterator[Finding]:
    reached = reachable_stages(workflow)
    for stage, rules in workflow.stages.items():
        path = ("stages", stage)
        if stage in workflow.terminal:
            if rules:
                yield Finding(path, f"stage {stage!r} is terminal, so its rules never run")
            continue
        if stage not in reached:
            yield Finding(path, f"stage {stage!r} is unreachable from {workflow.start!r}")
        claims = [Claim(syntax_tree(rule.condition or "True")) for rule in rules]
        if not any(claim.always for claim in claims):
            yield Finding(path, f"stage {stage!r} has no rule without a condition; a task that matches none suspends")
        for index, claim in enumerate(claims):
            for earlier in range(min(index, _MAX_EARLIER_RULES)):
                if claim.implies(claims[earlier]):
                    cause = f"rule {rules[index].id} is shadowed: {rules[earlier].id} always matches first"
                    yield Finding((*path, index), cause)
                    break
    if workflow.start not in stages_that_end(workflow, by_escalating=False):
        yield Finding(("stages", workflow.start), "no route reaches a terminal stage, so every task escalates")
    else:
        for index, stage in enumerate(workflow.terminal):
            if stage not in reached:
                yield Finding(("terminal", index), f"terminal stage {stage!r} is unreachable from {workflow.start!r}")


def _options(workflow: Workflow, path: Path, rule: Rule) -> Iterator[Finding]:
    if is_open(rule):
        yield Finding(path, f"rule {rule.id} has no next, so {rule.target} chooses the route")
    if rule.delay and rule.delay >= (workflow.limits.time or math.inf):
        yield Finding((*path, "delay"), "a delay counts as running time, and this one uses up limits.time")
    if not rule.runs_agents:
        hint = "; an approval has a deadline" if rule.approval else ""
        for key in _STEP_OPTIONS:
            if getattr(rule, key) != getattr(Rule, key):
                yield Finding((*path, key), f"{key} has no effect in a rule that runs no agent{hint}")


def _visited_stages(workflow: Workflow, path: Path, rule: Rule) -> Iterator[Finding]:
    for node in ast.walk(syntax_tree(rule.condition or "True")):
        match node:
            case ast.Subscript(ast.Attribute(attr="visits"), ast.Constant(str(stage))) | ast.Call(
                ast.Attribute(ast.Attribute(attr="visits"), "get"), [ast.Constant(str(stage)), *_]
            ) if stage not in workflow.stages:
                cause = f"{stage!r} is not a stage with rules, so its visits are always 0"
                yield Finding((*path, "condition"), cause + suggestion(stage, workflow.stages))


def _accents(path: Path, rule: Rule) -> Iterator[Finding]:
    texts = (rule.condition or "", rule.for_each or "", *agents(rule))
    if not all(unicodedata.is_normalized("NFC", text) for text in texts):
        cause = f"rule {rule.id} has accents stored apart from their letters, which typed text will not equal"
        yield Finding(path, f"{cause}; save the file in Unicode form NFC")


def _counts(rule: Rule) -> bool:
    """Whether the condition reads something that every lap of a cycle changes."""
    nodes = ast.walk(syntax_tree(rule.condition or "True"))
    return any(isinstance(node, ast.Attribute) and node.attr in ("visits", "history", "budget") for node in nodes)


def _uncounted_moves(rules: tuple[Rule, ...]) -> dict[str, int]:
    """Where a stage can lead with no count deciding it, and by which rule."""
    moves: dict[str, int] = {}
    # The stages that all counting rules so far lead to, or None before the first. A count guards any other stage.
    undiverted: set[str] | None = None
    for index, rule in enumerate(rules):
        leads_to = destinations(rule)
        if rule.approval and len(leads_to) > 1:
            continue  # a person can end the cycle
        if _counts(rule):
            undiverted = set(leads_to) if undiverted is None else undiverted.intersection(leads_to)
        else:
            for stage in leads_to:
                if undiverted is None or stage in undiverted:
                    moves.setdefault(stage, index)
    return moves


def _cycles(workflow: Workflow) -> Iterator[Finding]:
    moves = {stage: _uncounted_moves(rules) for stage, rules in live_rules(workflow).items()}
    for _ in range(_MAX_CYCLES):
        try:
            TopologicalSorter(moves).prepare()
        except CycleError as error:
            # graphlib reads the edges as dependencies, so it reports them backwards.
            cycle: list[str] = error.args[1][::-1]
        else:
            return
        index = moves[cycle[-2]].pop(cycle[-1])
        yield Finding(
            ("stages", cycle[-2], index),
            f"unbounded cycle {' -> '.join(cycle)}: no condition on ctx.visits ends it,"
            f" so a task that stays in it escalates after {workflow.limits.visits} visits",
        )
