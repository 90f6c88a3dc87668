"""What keeps a workflow from running. `lints` has what is merely suspect."""

from collections.abc import Iterator
from dataclasses import dataclass

from outrider_core.routing.conditions import ConditionError, compile_expression, suggestion
from outrider_core.routing.graph import reachable_stages, stages_that_end
from outrider_core.routing.table import ACTIONS, Rule, Workflow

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
    actions = [key for key in ACTIONS if getattr(rule, key)]
    if rule.delay and not rule.goto:
        yield Finding((*path, "delay"), "delay needs goto, the stage to move to afterwards")
        return
    if len(actions) != 1:
        found = " and ".join(actions) or "none"
        yield Finding(
            path, f"a rule needs exactly one of {', '.join(ACTIONS[:-1])} and {ACTIONS[-1]}; this has {found}"
        )
        return
    yield from _approval(path, rule)
    yield from _join(path, rule)
    if not rule.runs_agents:
        for key in ("fallback",) if rule.approval else ("next", "fallback"):
            if getattr(rule, key):
                yield Finding((*path, key), f"{key} does not go with {actions[0]}, which runs no agent")
    elif rule.has_branches and len(rule.next) != 1:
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


def _approval(path: Path, rule: Rule) -> Iterator[Finding]:
    if not rule.approval:
        for key in ("deadline", "default"):
            if getattr(rule, key):
                yield Finding((*path, key), f"{key} goes only with approval")
    elif not rule.next or len(set(rule.next)) < len(rule.next):
        yield Finding((*path, "next"), "approval needs next, the different stages that a person picks from")
    elif rule.default and rule.default not in rule.next:
        yield Finding((*path, "default"), f"the default must be one of the choices: {', '.join(rule.next)}")
    elif rule.default and not rule.deadline:
        yield Finding((*path, "default"), "default needs deadline, the time after which it applies")


def _join(path: Path, rule: Rule) -> Iterator[Finding]:
    if rule.quorum and not rule.has_branches:
        yield Finding((*path, "join"), "join goes only with parallel or for_each")
    elif rule.quorum > len(rule.parallel) > 0:
        yield Finding((*path, "join"), f"join waits for {rule.quorum} branches, and parallel has {len(rule.parallel)}")


def _expressions(path: Path, rule: Rule) -> Iterator[Finding]:
    for key, text in (("condition", rule.condition), ("for_each", rule.for_each)):
        if text is not None:
            try:
                compile_expression(text)
            except ConditionError as error:
                yield Finding((*path, key), f"bad {key}: {error.cause}", error.offset)
