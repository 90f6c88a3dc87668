"""`outrider report`: what was stopped, or would have been, and why."""

from collections import defaultdict
from dataclasses import asdict, dataclass

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, Label, Since, Space, StateFilter, Until, connect, find_tasks
from outrider_server.cli._output import print_json, print_table, say

TASKS_SHOWN_FOR_EACH_RULE = 10


@dataclass(frozen=True)
class Case:
    """One rule's stops in one root task and its descendants."""

    task: str
    state: str
    count: int
    message: str


@dataclass(frozen=True)
class Rule:
    reason: str
    shadow: bool
    count: int
    tasks: list[Case]

    @property
    def outcome(self) -> str:
        done = "cut" if self.reason == "reply_cut" else "stopped"
        return f"would have {done}" if self.shadow else done


def command(
    state: StateFilter = None,
    label: Label = None,
    since: Since = None,
    until: Until = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Show what each rule stopped or, in shadow mode, would have stopped, and why."""
    cases: dict[tuple[str, bool], list[Case]] = defaultdict(list)
    seen = affected = 0
    with connect(address, space) as client:
        for task in find_tasks(client, state, label, since, until):
            seen += 1
            affected += bool(task.stops)
            for stop in task.stops:
                cases[stop.reason, stop.shadow].append(Case(task.id, task.state, stop.count, stop.message))
    rules = [Rule(*key, sum(case.count for case in found), found) for key, found in cases.items()]
    rules.sort(key=lambda rule: (rule.shadow, -len(rule.tasks), rule.reason))
    if as_json:
        print_json({"tasks": seen, "tasks_affected": affected, "rules": [asdict(rule) for rule in rules]})
        return
    say(f"A rule stopped something, or would have, in {affected:,} of {seen:,} tasks.")
    if rules:
        say()
        rows = ((rule.reason, rule.outcome, f"{len(rule.tasks):,}", f"{rule.count:,}") for rule in rules)
        print_table(("rule", "outcome", "tasks", "times"), rows)
    for rule in rules:
        _print_cases(rule)


def _print_cases(rule: Rule) -> None:
    say()
    shown = rule.tasks[:TASKS_SHOWN_FOR_EACH_RULE]
    rows = ((case.task, case.state, f"{case.count:,}", case.message) for case in shown)
    print_table(("task", "state", "times", "why"), rows, title=f"{rule.reason} {rule.outcome}:")
    if older := len(rule.tasks) - len(shown):
        say(f"and {older:,} older; --json lists them all")
