"""A workflow as a graph of stages."""

from collections.abc import Iterable, Mapping

from outrider_core.routing.table import Rule, Workflow


def destinations(rule: Rule) -> tuple[str, ...]:
    """The stages that a rule names."""
    return rule.next if rule.goto is None else (rule.goto,)


def is_open(rule: Rule) -> bool:
    """Whether the worker may name any known stage."""
    return rule.target is not None and not rule.next


def agents(rule: Rule) -> tuple[str, ...]:
    """Everyone to whom a rule may give work."""
    return (*(() if rule.target is None else (rule.target,)), *rule.parallel, *rule.fallback)


def live_rules(workflow: Workflow) -> dict[str, tuple[Rule, ...]]:
    """The rules that can be tried: none of a terminal stage, and none after a rule with no condition."""
    live = {}
    for stage, rules in workflow.stages.items():
        if stage not in workflow.terminal:
            last = next((index for index, rule in enumerate(rules) if rule.condition is None), len(rules))
            live[stage] = rules[: last + 1]
    return live


def reachable_stages(workflow: Workflow) -> set[str]:
    live = live_rules(workflow)
    edges = {stage: [to for rule in rules for to in destinations(rule)] for stage, rules in live.items()}
    reached = _closure([workflow.start], edges)
    if any(is_open(rule) for stage in reached for rule in live.get(stage, ())):
        return {*workflow.stages, *workflow.terminal}
    return reached


def stages_that_end(workflow: Workflow, *, by_escalating: bool) -> set[str]:
    """The stages with a way to a terminal stage or, if that counts, to an escalation."""
    ends = list(workflow.terminal)
    sources: dict[str, list[str]] = {}
    for stage, rules in live_rules(workflow).items():
        for rule in rules:
            if is_open(rule) or (by_escalating and rule.escalate):
                ends.append(stage)
            for to in destinations(rule):
                sources.setdefault(to, []).append(stage)
    return _closure(ends, sources)


def _closure(first: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    reached: set[str] = set()
    pending = list(first)
    while pending:
        if (stage := pending.pop()) not in reached:
            reached.add(stage)
            pending.extend(edges.get(stage, ()))
    return reached
