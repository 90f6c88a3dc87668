import json

import pytest
from typer.testing import CliRunner

from outrider_server.cli import build_app

TABLE = """\
workflows:
  invoices:
    limits: {tokens: 1000}
    stages:
      A:
        - {id: big, condition: "ctx.payload['n'] > 10 and ctx.budget.remaining > 500", target: auditor, next: DONE}
        - {condition: "ctx.payload['n'] == 1", parallel: [a, b], next: DONE}
        - {condition: "ctx.payload['n'] == 2 and ctx.visits['A'] == 1", goto: DONE}
        - {condition: "ctx.payload['n'] == 3", escalate: true}
        - {condition: "ctx.payload['n'] == 4", target: a, for_each: "[1, 2]", into: out, next: DONE}
"""


@pytest.fixture
def route(tmp_path):
    def route(*options, config=TABLE, env=None):
        (tmp_path / "table.yaml").write_text(config)
        arguments = ["route", str(tmp_path / "table.yaml"), *options]
        env = {"OUTRIDER_STAGE": "A", **(env or {})}
        return CliRunner().invoke(build_app("route"), arguments, env=env, catch_exceptions=False)

    return route


@pytest.mark.parametrize(
    ("n", "facts"),
    [
        (11, {"target": "auditor", "rule": "big", "next": ["DONE"], "error": None}),
        (1, {"target": None, "parallel": ["a", "b"]}),
        (2, {"target": None, "goto": "DONE"}),
        (3, {"target": None, "escalate": True}),
        (4, {"target": "a", "items": [1, 2], "into": "out"}),
    ],
)
def test_json_gives_the_target_and_the_other_facts(route, n, facts):
    result = route("--stage", "A", "--payload", json.dumps({"n": n}), "--json")
    assert result.exit_code == 0
    assert json.loads(result.stdout).items() >= facts.items()


def test_labels_are_given_as_in_every_other_command(route):
    config = """stages: {A: [{condition: "ctx.labels['tier'] == 'a=b'", target: senior}]}"""
    assert json.loads(route("--label", "tier=a=b", "--json", config=config).stdout)["target"] == "senior"


@pytest.mark.parametrize(("payload", "cause"), [('{"n": 0}', "no rule of stage 'A' matches"), ("{}", 'no key "n"')])
def test_no_match_or_a_failed_condition_exits_1_and_still_explains(route, payload, cause):
    result = route("--payload", payload, "--json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["target"], printed["tried"][0]["rule"]) == (1, None, "big")
    assert cause in printed["error"]


def test_without_json_it_tells_the_story(route):
    assert route("--payload", '{"n": 11}', "--budget", '{"spent": 100}').stdout.splitlines() == [
        "big matched: ctx.payload['n'] > 10 and ctx.budget.remaining > 500",
        "    ctx.payload['n'] = 11",
        "    ctx.budget.remaining = 900",
        "-> auditor, then DONE",
    ]


def test_flags_may_come_from_the_environment(route):
    result = route(env={"OUTRIDER_PAYLOAD": '{"n": 11}', "OUTRIDER_JSON": "1"})
    assert json.loads(result.stdout)["target"] == "auditor"


def test_one_of_several_workflows_must_be_named(route):
    config = TABLE + "stages: {A: [{target: other}]}"
    assert "name one: invoices, default" in route(config=config).stderr
    assert "-> other" in route("--workflow", "default", config=config).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--payload", "{'n': 1}"], "--payload is not valid JSON"),
        (["--payload", '{"n": NaN}'], "--payload is not valid JSON"),
        (["--payload", "[" * 50_000], "nested too deeply"),
        (["--payload", "[]"], "not a list"),
        (["--visits", '{"A": -1}'], "visits.A"),
        (["--stage", "a"], "no stage 'a'; did you mean 'A'?"),
        (["--stage", "DONE"], "terminal"),
        (["--workflow", "invoice"], "did you mean 'invoices'?"),
    ],
)
def test_a_bad_flag_exits_1_with_its_cause(route, options, cause):
    result = route(*options)
    assert result.exit_code == 1
    assert cause in result.stderr
