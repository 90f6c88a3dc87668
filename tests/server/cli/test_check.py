import pytest
from typer.testing import CliRunner

from outrider_server.cli import build_app

TABLE = """\
stages:
  READ:
    - {id: cheap, condition: "ctx.budget.remaining < 100", target: junior, next: CHECKED}
    - {id: usual, target: auditor, fallback: junior, next: CHECKED}
  CHECKED:
    - {condition: "ctx.payload['ok']", goto: DONE}
    - {condition: "ctx.visits['READ'] < 3", goto: READ}
    - escalate: true
profiles: {default: {max_tokens: 1000}}
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(config, *cases):
        (tmp_path / "table.yaml").write_text(config)
        (tmp_path / "cases.yaml").write_text("cases:\n" + "".join(f"  - {{{case}}}\n" for case in cases))
        options = ["--cases", "cases.yaml"] if cases else []
        return CliRunner().invoke(build_app("check"), ["check", "table.yaml", *options], catch_exceptions=False)

    return check


def test_a_sound_table_passes(check):
    result = check(TABLE)
    assert (result.exit_code, result.output) == (0, "table.yaml: valid, with 1 workflow and 0 warnings\n")


def test_the_smallest_table_passes_with_warnings(check):
    result = check("stages:\n  TRIAGED:\n    - condition: ctx.payload.get('kind') == 'invoice'\n      target: reader\n")
    assert result.exit_code == 0
    assert "table.yaml:3:7: warning: rule TRIAGED[1] has no next" in result.stderr


def test_an_error_fails_with_file_line_and_cause(check):
    result = check(TABLE.replace("goto: READ", "goto: REED"))
    assert result.exit_code == 1
    assert result.output == "table.yaml:7:45: dead end: undefined stage 'REED'; did you mean 'READ'?\n"


def test_cases_report_coverage_and_name_the_rules_left_out(check):
    result = check(
        TABLE,
        "stage: READ, budget: {remaining: 99}, expect: {target: junior, next: CHECKED}, forbid: {target: auditor}",
        "stage: CHECKED, payload: {ok: true}, expect: {goto: DONE}",
        "stage: CHECKED, payload: {ok: false}, visits: {READ: 3}, expect: {escalate: true}, forbid: {next: DONE}",
    )
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1:] == [
        "3 of 3 cases passed",
        "3 of 5 rules covered",
        "not covered: usual",
        "not covered: CHECKED[2]",
    ]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("stage: READ, expect: {target: junior}", "expected target junior, but rule usual gives auditor"),
        ("stage: READ, expect: {no_match: true}", "expected no_match true"),
        ("stage: READ, forbid: {target: junior}", "target junior is forbidden, but rule usual allows it"),
        ("stage: READ, forbid: {goto: CHECKED}", "goto CHECKED is forbidden"),
        ("stage: CHECKED, forbid: {next: DONE}", "the condition of rule CHECKED[1] failed"),
        ("stage: READ, forbid: {target: juniour}", "has no agent 'juniour'; did you mean 'junior'?"),
        ("stage: READ, forbid: {next: DONNE}", "has no stage 'DONNE'"),
        ("stage: REED, expect: {rule: usual}", "has no stage 'REED'"),
        ("stage: READ, budget: {limit: 5, remaining: 9}, expect: {rule: cheap}", "does not add up"),
        ("stage: READ", "needs expect or forbid"),
        ("stage: READ, expected: {}", "unknown key 'expected'; did you mean 'expect'?"),
    ],
)
def test_a_case_that_does_not_hold_fails_at_its_line(check, case, cause):
    result = check(TABLE, case)
    assert result.exit_code == 1
    assert result.stderr.startswith("cases.yaml:2:")
    assert cause in result.stderr


def test_a_rule_without_next_allows_any_forbidden_stage(check):
    assert "next DONE is forbidden" in check("stages: {A: [{target: a}]}", "stage: A, forbid: {next: DONE}").stderr
