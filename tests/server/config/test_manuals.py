import re
from pathlib import Path

import pytest

from outrider_server.config import json_schema, load, review
from outrider_server.config.cases import run_cases

DOCS = Path(__file__).parents[3] / "docs"


def examples(page):
    return re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_every_key_has_a_row_in_its_own_table():
    sections = (DOCS / "configuration.md").read_text(encoding="utf-8").split("\n#")
    tables = [set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)) for section in sections]
    schema = json_schema()
    for name, record in {"the top level": schema, **schema["$defs"]}.items():
        keys = set(record["properties"])
        closest = min(tables, key=lambda table: len(keys ^ table))
        assert keys == closest, f"docs/configuration.md does not match the keys of {name}"


@pytest.mark.parametrize("page", ["configuration.md", "routing.md"])
def test_the_example_configs_load(write, page, monkeypatch):
    monkeypatch.setenv("ONCALL_WEBHOOK", "https://localhost/hook")
    for example in examples(page):
        if not example.startswith("cases:"):
            load(write(example))


def test_the_example_cases_cover_the_example_workflow(write):
    _, full, cases = examples("routing.md")
    reviewed = review(write(full))
    report = run_cases(write(cases, "cases.yaml"), reviewed.settings)
    assert (reviewed.warnings, report.failures, report.uncovered) == ((), (), ())
