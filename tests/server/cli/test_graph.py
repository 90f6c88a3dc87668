import pytest
from typer.testing import CliRunner

from outrider_server.cli import build_app


@pytest.fixture
def graph(tmp_path):
    def graph(config):
        (tmp_path / "table.yaml").write_text(config, encoding="utf-8")
        return CliRunner().invoke(build_app("graph"), ["graph", str(tmp_path / "table.yaml")], catch_exceptions=False)

    return graph


def test_each_rule_is_an_arrow(graph):
    result = graph(
        """
        stages:
          A: [{parallel: [a_1, b], next: B}]
          B: [{condition: ctx.payload, target: c}, {condition: ctx.labels, goto: DONE}, {escalate: true}]
        """
    )
    assert [line.strip() for line in result.stdout.splitlines()] == [
        "flowchart TD",
        "start((start)) --> s0",
        's0["A"]',
        's1["B"]',
        's2(["DONE"])',
        's0 -->|"a_1 and b"| s1',
        's1 -->|"if ctx.payload<br>c"| chosen',
        's1 -->|"if ctx.labels"| s2',
        "s1 --> escalate",
        'chosen{"the stage that the worker names"}',
        'escalate{{"escalate"}}',
    ]


def test_a_name_cannot_break_out_of_its_label(graph):
    assert 's0["审核#34;#93;#10;#60;b#62;"]' in graph('stages: {"审核\\"]\\n<b>": [{goto: DONE}]}').stdout


def test_a_file_without_workflows_has_no_graph(graph):
    result = graph("mode: shadow")
    assert (result.exit_code, result.output) == (1, "the config has no workflows\n")
