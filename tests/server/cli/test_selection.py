"""`escalations`, and the three commands that take an ID or filters."""

import json
import re

import pytest
from typer.testing import CliRunner

from outrider import Client
from outrider_server.cli import build_app
from outrider_server.process import SidecarProcess

CONFIG = """
escalation: {chain: [{arbiter: judge, timeout: 1h}], max_resumes: 1}
stages:
  A: [{condition: "ctx.payload['ok']", goto: B}]
  B: [{target: b, next: DONE}]
workflows:
  other: {start: X, terminal: [DONE], stages: {X: [{escalate: true}]}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (path := tmp_path_factory.mktemp("selection") / "outrider.yaml").write_text(CONFIG)
    with SidecarProcess(config=path) as process:
        yield process


@pytest.fixture
def client(server, space):
    with Client(server.address, space) as client:
        client.start(id="unmatched", payload={"ok": False}, labels={"batch": "1"})
        client.start("other", id="foreign", labels={"batch": "1"})
        client.start(id="broken", labels={"batch": "1"})
        client.start(id="healthy", payload={"ok": True})
        client.open_task("finished", labels={"batch": "1"}).finish()
        yield client


@pytest.fixture
def run(server, space, client):
    def run(command, *arguments):
        return CliRunner().invoke(
            build_app(command), [command, "--address", server.address, "--space", space, *arguments]
        )

    return run


def stands(client, task):
    status = client.task(task).status()
    return status.state, status.stage


def test_escalations_shows_the_reason_the_evidence_who_has_it_and_the_deadline(run, client):
    chat = client.open_task("chat\x1b[2J", max_turns=99)
    while chat.agent("coder").send("qa", "Please look at [bold]this\x1b[0m again.").allowed:
        pass
    text = run("escalations").stdout
    assert re.search(r"unmatched: no_rule_matched, escalation \d+\n    no rule of stage 'A' matched", text)
    assert "> coder to qa: Please look at [bold]this" in text
    assert "with arbiter judge, " in text
    assert "\x1b" not in text
    (found,) = json.loads(run("escalations", "--reason", "condition_failed", "--json").stdout)
    assert (found["task"], found["arbiter"], found["resumes_left"]) == ("broken", "judge", 1)
    assert 3500 < found["expires_in"] <= 3600


def test_resolve_resumes_by_default_with_a_patch_and_more_budget(run, client):
    result = run("resolve", "broken", "--payload", '{"ok": true}', "--add-tokens", "500", "--add-turns", "2")
    assert (result.exit_code, result.stdout) == (0, "broken resumed; it is running at B\n")
    limits = client.task("broken").status().limits
    assert (limits.tokens, limits.turns) == (20_500, 7)


def test_resolve_says_when_the_task_stops_again_and_a_dry_run_foresees_the_refusal(run):
    assert "resumed; it is suspended at A: no rule" in run("resolve", "unmatched").stdout
    for flags in ([], ["--dry-run"]):
        result = run("resolve", "unmatched", *flags)
        assert (result.exit_code, "max_resumes" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("flags", "after"),
    [
        (["reroute", "--to", "B"], ("running", "B")),
        (["finish"], ("done", "A")),
        (["cancel"], ("cancelled", "A")),
        (["pass-on"], ("suspended", "A")),
    ],
)
def test_resolve_takes_each_action(run, client, flags, after):
    assert run("resolve", "broken", "--guidance", "Seen it.", "--action", *flags).exit_code == 0
    assert stands(client, "broken") == after
    assert any("Seen it." in entry.text for entry in client.task("broken").trace())


@pytest.mark.parametrize("command", [["retry", "--from", "B"], ["resolve", "--action", "reroute", "--to", "B"]])
def test_one_refusal_does_not_stop_the_rest_but_exits_1(run, client, command):
    for flags, after in ((["--dry-run"], ("suspended", "A")), ([], ("running", "B"))):
        result = run(*command, "--label", "batch=1", "--json", *flags)
        refused = {row["task"]: bool(row["error"]) for row in json.loads(result.stdout)}
        assert (result.exit_code, refused) == (1, {"unmatched": False, "foreign": True, "broken": False})
        assert stands(client, "unmatched") == stands(client, "broken") == after


@pytest.mark.parametrize(
    ("filters", "chosen"),
    [
        (["--label", "batch=1"], ["unmatched", "foreign", "broken"]),
        (["--workflow", "default", "--state", "running", "--since", "1h"], ["healthy"]),
        (["--stage", "A"], ["unmatched", "broken"]),
        (["--reason", "rule_escalated"], ["foreign"]),
        (["--until", "1h"], []),
    ],
)
def test_cancel_takes_the_tasks_that_pass_every_filter(run, client, filters, chosen):
    assert [row["task"] for row in json.loads(run("cancel", *filters, "--dry-run", "--json").stdout)] == chosen
    assert list(client.tasks(state="cancelled")) == []
    assert run("cancel", *filters).exit_code == 0
    assert {status.id for status in client.tasks(state="cancelled")} == set(chosen)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(([command], "give a task's ID, or at least one of") for command in ("retry", "resolve", "cancel")),
        (["cancel", "--workflow", "", "--since", "1h"], "is empty"),
        (["cancel", "broken", "--stage", "A"], "not both"),
        (["cancel", "--reason", "step_faild"], "did you mean 'step_failed'?"),
        (["cancel", "finished"], "already done"),
        (["retry", "nobody"], "there is no task 'nobody'"),
        (["resolve", "healthy"], "it is running, and has no escalation"),
        (["resolve", "broken", "--to", "B"], "go together"),
        (["resolve", "broken", "--action", "finish", "--add-tokens", "5"], "--add-tokens goes with resume"),
        (["resolve", "broken", "--payload", "[1]"], "must be a JSON object"),
    ],
)
def test_a_mistake_exits_1_with_its_cause(run, arguments, cause):
    result = run(*arguments)
    assert result.exit_code == 1
    assert cause in result.stderr
