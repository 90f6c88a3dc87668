"""A config or a case file is refused with a place, or else can be stored, drawn and routed by."""

import tempfile
from pathlib import Path

from outrider_core.routing.matching import Context, choose
from outrider_core.routing.mermaid import flowchart
from outrider_core.routing.table import Workflow
from outrider_server.config import ConfigError, review
from outrider_server.config.cases import run_cases

_WORKFLOW = b"""\
x-step: &step {lease: 3s, next: B}
workflows:
  w:
    start: A
    limits: {tokens: 9_000}
    stages:
      A:
        - {<<: *step, id: big, condition: "ctx.budget.remaining > 50", target: a}
        - {parallel: [a, b], next: B}
      B:
        - {condition: "ctx.visits['A'] < 3", goto: A}
        - {target: b, for_each: "ctx.payload['l']", into: r, next: DONE}
"""
SEEDS = [
    _WORKFLOW,
    b"stages:\n  A:\n    - condition: >-\n        ctx.stage\n        == 'A'\n      target: a\n    - escalate: true\n",
    "stages: {Đọc: [{goto: DONE, timeout: 1h30m}]}\r\n".encode("utf-16"),
    b"agents: [a, b]\ntalk: [[a, b]]\ngroups: {g: [a]}\nmode: shadow\nlimits: {value_bytes: 1.5MiB}\n",
    b"profiles:\n  default: {max_tokens: 0x10, loops: {text_similarity: .9, polling_tools: [t]}}\n",
    b"escalation:\n  chain:\n    - {arbiter: a}\n    - {webhook: 'http://localhost:1/x', secret_env: S}\n",
    b"prices: {m: {input: 0.15, output: '2'}}\nspace_budgets: {'*': {tokens: 5, per: day}}\n",
    b"cases:\n  - {stage: A, budget: {remaining: 9}, expect: {parallel: [a, b]}, forbid: {rule: big}}\n",
    b"cases:\n  - {name: n, stage: B, visits: {A: 3}, payload: {l: [1, null]}, expect: {target: b}}\n",
]
WORDS = [
    *(b"'[key]'", b"'[word]'", b"'[list]'"),
    *b"&a |*a|<<: |!!str |? |- |: |\n  |---\n|%YAML 1.1\n|%TAG ! |>-\n|~|.inf|.nan|-1|1e999|0o7|_|[]|{}|''".split(b"|"),
    *b'\\ud800|\\0|\\U0011ffff|"|\r|\t|\xc2\x85|\xef\xbb\xbf|\xe2\x80\xa8|99999999999999999999|${S}'.split(b"|"),
    *b"fallback: |terminal: |profile: |history: |labels: |no_match: |supervisor: |embedder: |true".split(b"|"),
]

_FOLDER = tempfile.TemporaryDirectory()
_FILE = Path(_FOLDER.name, "input.yaml")
_FILE.write_bytes(_WORKFLOW)
_SETTINGS = review(_FILE).settings


def check(data):
    _FILE.write_bytes(data)
    try:
        problems = run_cases(_FILE, _SETTINGS).failures if data.startswith(b"cases") else _use_config()
    except ConfigError as error:
        problems = error.problems
        assert problems
    for problem in problems:
        assert 1 <= problem.line <= len(data) + 2
        assert 1 <= problem.column <= len(data) + 1
        assert problem.cause


def _use_config():
    reviewed = review(_FILE)
    for workflow in reviewed.settings.workflows.values():
        assert Workflow.from_source(workflow.source) == workflow
        assert all(line.isprintable() for line in flowchart(workflow))
        for stage in workflow.stages:
            choose(workflow, Context({"l": [1]}, stage))
    return reviewed.warnings
