"""What keeps a workflow from running. `lints` has what is merely suspect."""

from collections.abc import Iterator
from dataclasses import dataclass

from outrider_core.routing.conditions import ConditionError, compile_expression, suggestion
from outrider_core.routing.graph import reachable_stages, stages_that_end
from outrider_core.routing.table import Rule, Workflow

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Finding:
    """`path` is the keys and indexes that lead to the fault; `offset` is a character of the text found there."""

    path: Path
    cause: str
    offset: int | None = None


def each_rule(workflow: Workflow) -> Iterator[tuple[Path, Rule]]:
    for stage, rules in workflow.stages.items():
        for index, rule in enumerate(rules):
            yield ("stages", stage, index), rule


def find_errors(workflow: Workflow) -> Iterator[Finding]:
    sound = True
    for finding in _structure(workflow):
        sound = False
        yield finding
    for path, rule in each_rule(workflow):
        yield from _expressions(path, rule)
    # Dead ends are checked last, since one misspelt stage would make every stage that leads to it look like one.
    if sound:
        trapped = reachable_stages(workflow) - stages_that_end(workflow, by_escalating=True)
        for stage, rules in workflow.stages.items():
            if stage in trapped:
                why = "has no way to a terminal stage" if rules else "has no rules and is not a terminal stage"
                cause = f"dead end: stage {stage!r} {why} ({', '.join(workflow.terminal)})"
                yield Finding(("stages", stage), cause)


def _structure(workflow: Workflow) -> Iterator[Finding]:
    if not workflow.stages:
        yield Finding(("stages",), "a workflow needs at least one stage")
        return
    if not workflow.terminal:
        yield Finding(("terminal",), "a workflow needs at least one terminal stage")
    if workflow.start in workflow.terminal:
        yield Finding(("start",), f"the workflow starts at {workflow.start!r}, which is a terminal stage")
    elif workflow.start not in workflow.stages:
        yield Finding(("start",), f"undefined stage {workflow.start!r}{suggestion(workflow.start, workflow.stages)}")
    known = {*workflow.stages, *workflow.terminal}
    ids = set()
    for path, rule in each_rule(workflow):
        if rule.id in ids:
            yield Finding((*path, "id"), f"two rules have the id {rule.id!r}")
        ids.add(rule.id)
        yield from _shape(path, rule)
        named: list[tuple[Path, str | None]] = [(("next", index), stage) for index, stage in enumerate(rule.next)]
        for place, stage in [*named, (("goto",), rule.goto)]:
            if stage is not None and stage not in known:
                hint = suggestion(stage, known) or "; add it to stages or to terminal"
                yield Finding((*path, *place), f"dead end: undefined stage {stage!r}{hint}")


def _shape(path: Path, rule: Rule) -> Iterator[Finding]:
    actions = [key for key in ("target", "parallel", "goto", "escalate") if getattr(rule, key)]
    if len(actions) != 1:
        found = " and ".join(actions) or "none"
        yield Finding(path, f"a rule needs exactly one of target, parallel, goto and escalate; this has {found}")
        return
    if rule.goto or rule.escalate:
        for key in ("next", "fallback"):
            if getattr(rule, key):
                yield Finding((*path, key), f"{key} does not go with {actions[0]}, which runs no agent")
    elif (rule.parallel or rule.for_each) and len(rule.next) != 1:
        fan_out = "parallel" if rule.parallel else "for_each"
        yield Finding((*path, "next"), f"{fan_out} needs exactly one next stage, where its branches join")
    if rule.for_each and not rule.target:
        yield Finding((*path, "for_each"), "for_each needs target, the agent that takes each item")
    if rule.for_each and not rule.into:
        yield Finding((*path, "for_each"), "for_each needs into, the payload key that collects the results")
    if rule.into and not rule.for_each:
        yield Finding((*path, "into"), "into goes only with for_each")
    if len(set(rule.parallel)) < len(rule.parallel):
        yield Finding((*path, "parallel"), "parallel names an agent twice; use for_each to run one many times")


def _expressions(path: Path, rule: Rule) -> Iterator[Finding]:
    for key, text in (("condition", rule.condition), ("for_each", rule.for_each)):
        if text is not None:
            try:
                compile_expression(text)
            except ConditionError as error:
                yield Finding((*path, key), f"bad {key}: {error.cause}", error.offset)
