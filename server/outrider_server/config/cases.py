"""Testing routing tables against a file of expected and forbidden transitions."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from outrider_core.routing.checks import Finding, each_rule
from outrider_core.routing.conditions import suggestion
from outrider_core.routing.graph import agents, destinations, is_open
from outrider_core.routing.matching import choose
from outrider_core.routing.table import Rule, Workflow
from outrider_core.settings import Settings
from outrider_core.units import Seconds
from outrider_server.config._problems import Problem
from outrider_server.config._validation import validate_document
from outrider_server.config._yaml import read
from outrider_server.config.situation import Situation, SituationError, accent_note, require_stage


@dataclass(frozen=True)
class Transition:
    """Facts about a decision. Expected, each must be exactly so; forbidden, none may be possible."""

    rule: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    parallel: tuple[str, ...] = ()
    next: tuple[str, ...] = ()
    goto: tuple[str, ...] = ()
    escalate: bool | None = None
    approval: bool | None = None
    delay: Seconds | None = None
    join: tuple[str, ...] = ()
    no_match: bool | None = None

    def stated(self) -> dict[str, set[str]]:
        values = {key.name: getattr(self, key.name) for key in fields(self)}
        return {
            key: set(value)
            if isinstance(value, tuple)
            else _flag(value)
            if isinstance(value, bool)
            else _seconds(value)
            for key, value in values.items()
            if value not in (None, ())
        }


@dataclass(frozen=True)
class Case(Situation):
    name: str | None = None
    expect: Transition = field(default_factory=Transition)
    forbid: Transition = field(default_factory=Transition)


@dataclass(frozen=True)
class CasesFile:
    cases: tuple[Case, ...]


@dataclass(frozen=True)
class CaseReport:
    """A rule is covered when a passing case chose it. `uncovered` pairs a workflow's name with a rule's id."""

    cases: int
    failures: tuple[Problem, ...]
    rules: int
    uncovered: tuple[tuple[str, str], ...]


def run_cases(path: str | os.PathLike[str], settings: Settings) -> CaseReport:
    """Raises `ConfigError` if the file is malformed."""
    document = read(path)
    cases = validate_document(CasesFile, document).cases
    failures, covered = [], set()
    for index, case in enumerate(cases):
        try:
            workflow, context = case.resolve(settings)
            _check_names(case, workflow)
        except SituationError as error:
            causes = [str(error)]
        else:
            choice = choose(workflow, context)
            causes = [choice.error] if choice.error else list(_mismatches(case, workflow, choice.rule))
            if causes and (note := accent_note(choice, *causes)):
                causes.append(note)
            if choice.rule and not causes:
                covered.add((workflow.name, choice.rule.id))
        if causes:
            title = repr(case.name) if case.name else index + 1
            failures.append(document.locate(Finding(("cases", index), f"case {title} failed: {'; '.join(causes)}")))
    rules = [(name, rule.id) for name, workflow in settings.workflows.items() for _, rule in each_rule(workflow)]
    return CaseReport(len(cases), tuple(failures), len(rules), tuple(rule for rule in rules if rule not in covered))


def _check_names(case: Case, workflow: Workflow) -> None:
    """Forbidding a misspelt name would pass for ever."""
    if not case.expect.stated() and not case.forbid.stated():
        raise SituationError("it needs expect or forbid")
    forbid, rules = case.forbid, [rule for _, rule in each_rule(workflow)]
    for stage in forbid.next + forbid.goto:
        require_stage(workflow, stage)
    for kind, names, known in (
        ("rule", forbid.rule, {rule.id for rule in rules}),
        ("agent", forbid.target + forbid.parallel, {agent for rule in rules for agent in agents(rule)}),
    ):
        for name in names:
            if name not in known:
                raise SituationError(f"workflow {workflow.name!r} has no {kind} {name!r}{suggestion(name, known)}")


def _mismatches(case: Case, workflow: Workflow, rule: Rule | None) -> Iterator[str]:
    chosen = rule or Rule(id="")
    facts = {
        "rule": {chosen.id} - {""},
        "target": {chosen.target or ""} - {""},
        "parallel": set(chosen.parallel),
        "next": set(destinations(chosen)),
        "goto": {chosen.goto or ""} - {""},
        "escalate": _flag(chosen.escalate),
        "approval": _flag(bool(chosen.approval)),
        "delay": _seconds(chosen.delay),
        "join": {str(chosen.join)} if chosen.has_branches else set(),
        "no_match": _flag(rule is None),
    }
    for key, wanted in case.expect.stated().items():
        if facts[key] != wanted:
            found = f"rule {rule.id} gives {_listed(facts[key])}" if rule else "no rule matches"
            yield f"expected {key} {_listed(wanted)}, but {found}"
    stages = {*workflow.stages, *workflow.terminal} if is_open(chosen) else facts["next"]
    possible = facts | {"target": set(agents(chosen)), "parallel": set(agents(chosen)), "next": stages, "goto": stages}
    for key, banned in case.forbid.stated().items():
        if allowed := banned & possible[key]:
            found = f"rule {rule.id} allows it" if rule else "no rule matches"
            yield f"{key} {_listed(allowed)} is forbidden, but {found}"


def _flag(value: bool) -> set[str]:
    return {"true" if value else "false"}


def _seconds(value: float | None) -> set[str]:
    return {f"{value:g} s"} if value else set()


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "none"
