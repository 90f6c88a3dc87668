"""A workflow as a Mermaid flowchart."""

import re

from outrider_core.routing.graph import destinations, is_open
from outrider_core.routing.table import Rule, Workflow

_LONGEST_TEXT = 80
# Mermaid reads quotes, HTML, Markdown and its own directives inside a label.
_SPECIAL = re.compile(r"[^\w ,.'=()-]|(?<!\w)_|_(?!\w)|__")


def flowchart(workflow: Workflow) -> list[str]:
    """The diagram's lines. Nodes are numbered, so a name appears only in a label and may be anything."""
    stages = dict.fromkeys((workflow.start, *workflow.stages, *workflow.terminal))
    nodes = {stage: f"s{number}" for number, stage in enumerate(stages)}
    lines = ["start((start)) --> s0"]
    for stage, node in nodes.items():
        lines.append(f'{node}(["{_escape(stage)}"])' if stage in workflow.terminal else f'{node}["{_escape(stage)}"]')
    special = {}
    for stage, rules in workflow.stages.items():
        for rule in rules:
            ends = [nodes[to] for to in destinations(rule)]
            if rule.escalate:
                ends = ["escalate"]
                special["escalate"] = 'escalate{{"escalate"}}'
            elif is_open(rule):
                ends = ["chosen"]
                special["chosen"] = 'chosen{"the stage that the worker names"}'
            for end in ends:
                is_default = rule.default is not None and end == nodes[rule.default]
                parts = _describe(rule) + ([f"the default after {rule.deadline:g} s"] if is_default else [])
                arrow = f'-->|"{label}"|' if (label := "<br>".join(map(_escape, parts))) else "-->"
                lines.append(f"{nodes[stage]} {arrow} {end}")
    return ["flowchart TD", *(f"    {line}" for line in (*lines, *special.values()))]


def _describe(rule: Rule) -> list[str]:
    parts = []
    if rule.condition:
        parts.append(f"if {_shortened(rule.condition)}")
    if rule.approval:
        parts.append(f"a person decides: {_shortened(rule.approval)}")
    if rule.delay:
        parts.append(f"after {rule.delay:g} s")
    if rule.target:
        parts.append(f"{rule.target}, for each item" if rule.for_each else rule.target)
    if rule.parallel:
        parts.append(" and ".join(rule.parallel))
    if rule.quorum:
        parts.append(f"join {rule.join}")
    if rule.fallback:
        parts.append(f"fallback {', '.join(rule.fallback)}")
    return parts


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line[:_LONGEST_TEXT] + "..." * (len(line) > _LONGEST_TEXT)


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: "".join(f"#{ord(character)};" for character in found[0]), text)
