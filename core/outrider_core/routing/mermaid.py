"""A workflow as a Mermaid flowchart."""

import re

from outrider_core.routing.graph import destinations, is_open
from outrider_core.routing.table import Rule, Workflow

_MAX_CONDITION = 80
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
            label = "<br>".join(map(_escape, _describe(rule)))
            arrow = f'-->|"{label}"|' if label else "-->"
            lines.extend(f"{nodes[stage]} {arrow} {end}" for end in ends)
    return ["flowchart TD", *(f"    {line}" for line in (*lines, *special.values()))]


def _describe(rule: Rule) -> list[str]:
    parts = []
    if rule.condition:
        condition = " ".join(rule.condition.split())
        parts.append(f"if {condition[:_MAX_CONDITION]}{'...' if len(condition) > _MAX_CONDITION else ''}")
    if rule.target:
        parts.append(f"{rule.target}, for each item" if rule.for_each else rule.target)
    if rule.parallel:
        parts.append(" and ".join(rule.parallel))
    if rule.fallback:
        parts.append(f"fallback {', '.join(rule.fallback)}")
    return parts


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: "".join(f"#{ord(character)};" for character in found[0]), text)
