"""Approvals and decisions by id, and the commands that read a table with approvals, delays and joins."""

import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from outrider import Client, Refused
from outrider_server.cli import build_app
from tests.support import run_cli

RELEASE = Path(__file__).parents[3] / "examples/release/outrider.yaml"
CONFIG = """
escalation: {chain: [{webhook: "${HOOK_ADDRESS}"}]}
workflows:
  gates:
    stages:
      NEW: [{approval: "Staging?", next: [STAGED, DONE]}]
      STAGED: [{approval: "Production?", next: [SHIP, DONE], deadline: 1h, default: DONE}]
      SHIP: [{target: shipper, next: DONE}]
  items:
    stages:
      NEW: [{target: reader, for_each: "ctx.payload['items']", into: read, attempts: 1, next: DONE}]
"""


def invoke(*arguments, status=0):
    result = CliRunner().invoke(build_app(arguments[0]), list(map(str, arguments)))
    assert (result.exit_code, isinstance(result.exception, Exception)) == (status, False), result.output
    return result.output


@pytest.fixture
def client(connect, hook):
    client = connect(CONFIG)
    client.run = lambda *arguments, **options: invoke(*arguments, "--address", client.process.address, **options)
    return client


def test_an_approval_needs_its_id_and_a_choice_and_a_second_answer_goes_nowhere(client, hook):
    task = client.start("gates", id="rel")
    (listed,) = json.loads(client.run("escalations", "--json"))
    id = listed["id"]
    assert (listed["reason"], listed["choices"]) == ("approval", ["STAGED", "DONE"])
    assert all(str(id) in client.run(command) for command in ("escalations", "overview", "tasks"))
    posted = json.loads(hook.posts.get(timeout=20).body)
    assert (posted["escalation"]["id"], "Staging? Choose STAGED or DONE." in posted["text"]) == (str(id), True)

    for way in (["rel"], ["--escalation", id], ["--escalation", id, "--action", "reroute", "--to", "STAGED"]):
        assert f"--escalation {id} --choice STAGED or DONE" in client.run("resolve", *way, status=1)
    assert "needs --escalation" in client.run("resolve", "rel", "--choice", "STAGED", status=1)
    assert "0 resumed" in client.run("resolve", "--state", "suspended")
    assert "0 retried" in client.run("retry", "--state", "suspended", "--from", "SHIP")
    assert (client.escalations(), task.status().stage) == ([], "NEW")

    answer = ("resolve", "--escalation", id, "--choice", "STAGED")
    client.run(*answer, "--decided-by", "first")
    assert "not applied: STAGED was chosen by 'first'" in client.run(*answer, status=1)
    assert (task.status().stage, task.status().awaits_approval) == ("STAGED", True)
    assert "from NEW to STAGED" in client.run("trace", "rel")
    assert "no escalation 5 is open" in client.run("resolve", "--escalation", 5, status=1)


def test_an_item_is_mended_or_skipped_by_the_index_that_the_listing_gives(client):
    task = client.start("items", payload={"items": ["a", "bad", "worse"]})
    for step in client._transport.call("claim_steps", {"agent": "reader", "max_steps": 3}).steps:
        attempt = {"task": step.task, "step": step.id, "token": step.token}
        is_good = step.item_json == '"a"'
        client._transport.call(
            *(("complete_step", {**attempt, "result_json": "1"}) if is_good else ("fail_step", attempt))
        )
    assert 'branch 1 failed: "bad"' in client.run("escalations")
    id = task.status().escalation
    assert "--mend takes" in client.run("resolve", "--escalation", id, "--mend", "1=oops", status=1)
    client.run("resolve", "--escalation", id, "--mend", '1="b"', "--skip", 2)
    (step,) = client._transport.call("claim_steps", {"agent": "reader", "max_steps": 3}).steps
    assert step.item_json == '"b"'


def test_a_decision_records_the_token_and_any_name_given(serve, tmp_path):
    (tokens := tmp_path / "tokens.yaml").write_text(
        'tokens: [{name: on-call, secret: a-secret-of-16-letters, role: supervisor, spaces: ["*"]}]'
    )
    with Client(serve(flags=["--tokens", tokens]).address, token="a-secret-of-16-letters") as client:
        task = client.open_task(max_turns=0)
        for name in ("", "night shift"):
            task.agent("coder").send("qa", "Hello.")
            (escalation,) = client.escalations()
            escalation.resume(decided_by=name)
        assert [entry.text for entry in task.trace() if entry.kind == "resolved"] == [
            "resumed by 'on-call'",
            "resumed by 'night shift' with token 'on-call'",
        ]
        with pytest.raises(Refused, match="not applied: resumed by 'night shift'"):
            escalation.cancel()


def test_check_graph_and_route_know_approvals_delays_and_joins(tmp_path):
    (cases := tmp_path / "cases.yaml").write_text("""
    cases:
      - {stage: SOAKED, expect: {approval: true, next: [PRODUCTION, REJECTED]}}
      - {stage: SOAKING, expect: {delay: 3s, goto: SOAKED}}
      - {stage: BUILDING, expect: {join: first}, forbid: {approval: true}}
      - {name: wrong, stage: SOAKING, expect: {delay: 1m}}
    """)
    assert "0 warnings" in invoke("check", RELEASE)
    report = invoke("check", RELEASE, "--cases", cases, status=1)
    assert (report.count("failed:"), "expected delay 60 s, but rule SOAKING[1] gives 3 s" in report) == (1, True)
    graph = invoke("graph", RELEASE)
    assert all(text in graph for text in ("a person decides", "after 3 s", "join first", "the default after 172800 s"))
    assert "wait 3 s, then go to SOAKED" in invoke("route", RELEASE, "--stage", "SOAKING")


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("{approval: Go}", "approval needs next"),
        ("{approval: Go, target: a, next: DONE}", "this has target and approval"),
        ("{approval: Go, next: DONE, default: DONE}", "default needs deadline"),
        ("{approval: Go, next: DONE, deadline: 1h, default: NEW}", "one of the choices"),
        ("{target: a, next: DONE, deadline: 1h}", "deadline goes only with approval"),
        ("{delay: 2h}", "delay needs goto"),
        ("{delay: 0, goto: DONE}", "greater than 0"),
        ("{parallel: [a, b], join: 3, next: DONE}", "join waits for 3 branches"),
        ("{parallel: [a, b], join: 0, next: DONE}", "join"),
        ("{parallel: [a, b], join: any, next: DONE}", "'all' or 'first' or a count"),
        ("{target: a, join: first, next: DONE}", "join goes only with"),
    ],
)
def test_check_names_what_is_wrong_with_one(tmp_path, rule, cause):
    (config := tmp_path / "outrider.yaml").write_text(f"stages: {{NEW: [{rule}]}}")
    assert cause in invoke("check", config, status=1)


def test_variables_that_are_set_for_other_commands_change_no_limit(sidecar, shared_sidecar, space):
    task = sidecar.open_task(max_tokens=1000)
    variables = {**os.environ, "OUTRIDER_MAX_TOKENS": "5", "OUTRIDER_MAX_COST": "5", "OUTRIDER_ADD_TURNS": "5"}
    before = task.status().limits

    run_cli("limits", task.id, "--address", shared_sidecar.address, "--space", space, env=variables, check=True)

    assert task.status().limits == before


def test_raising_the_limit_of_a_task_that_stays_suspended_says_how_to_resume_it(sidecar, shared_sidecar, space):
    coder = (task := sidecar.open_task(max_turns=1)).agent("coder")
    raising = ("limits", task.id, "--add-turns", 1, "--address", shared_sidecar.address, "--space", space)
    assert "outrider resolve" not in invoke(*raising)
    for text in ("Please review the draft.", "The login test fails.", "Ship version 2."):
        coder.send("qa", text)

    assert "outrider resolve" in invoke(*raising)
