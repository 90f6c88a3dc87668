"""tasks, trace, cost, report, pause, unpause and dead-letters, against one sidecar."""

import json

import pytest
from typer.testing import CliRunner

from outrider import BudgetExceeded, Client
from outrider_server.cli import build_app
from outrider_server.process import SidecarProcess
from tests.support import eventually

CONFIG = """
shadow: [rate_limit]
prices: {big: {input: 2, output: 10}}
profiles: {default: {max_deliveries: 1}, hasty: {max_sends_per_minute: 1}}
stages:
  NEW:
    - {id: large, condition: "ctx.payload['total'] > 100", target: auditor}
    - {id: rest, goto: DONE}
"""
HOSTILE = "[bold]x\x1b[2J\nforged"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspecting")
    (folder / "outrider.yaml").write_text(CONFIG)
    with SidecarProcess(folder / "outrider.db", folder / "outrider.yaml") as process:
        yield process.address


@pytest.fixture
def client(address, space):
    with Client(address, space) as client:
        yield client


@pytest.fixture
def run(address, space):
    def invoke(*arguments, status=0):
        result = CliRunner().invoke(build_app(arguments[0]), [*arguments, "--address", address, "--space", space])
        assert result.exit_code == status, (result.output, result.exception)
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke


@pytest.fixture
def archived(client):
    task = client.open_task("job", max_tokens=1_000, labels={"team": "red"})
    task.agent("lead").charge(tokens=100)
    part = task.child("part")
    part.agent("reader").charge(input_tokens=200, output_tokens=100, model="big")
    (inner := part.child("inner").agent("reader")).charge(tokens=200)
    with pytest.raises(BudgetExceeded):
        inner.reserve(tokens=500)
    task.finish()


@pytest.mark.usefixtures("archived")
def test_tasks_filters_by_state_label_and_time(client, run):
    client.open_task("fresh")

    def ids(*flags):
        return [task["id"] for task in run("tasks", "--json", *flags)]

    assert ids() == ids("--since", "1h") == ["fresh", "job"]
    assert ids("--state", "done") == ids("--label", "team=red") == ["job"]
    assert (ids("--until", "1h"), ids("--limit", "1")) == ([], ["fresh"])
    assert "600 of 1,000" in run("tasks")
    assert "--limit shows more" in run("tasks", "--limit", "1")


@pytest.mark.usefixtures("archived")
def test_cost_adds_up_by_agent_model_and_child(run):
    cost = run("cost", "job", "--json")

    def tokens(view):
        return [(row[view], row["tokens"]) for row in cost[f"by_{view}"]]

    assert (cost["total"]["tokens"], cost["total"]["cost_micros"]) == (600, 1_400)
    assert tokens("agent") == [("reader", 500), ("lead", 100)]
    assert tokens("model") == [("big", 300), ("", 300)]
    assert tokens("child") == [("part", 500), ("", 100)]
    assert "has spent 600 of 1,000 tokens, costing 0.0014 USD." in run("cost", "job")
    assert [row["child"] for row in run("cost", "job/part", "--json")["by_child"]] == ["", "inner"]


@pytest.mark.usefixtures("archived")
def test_trace_covers_descendants_and_gives_a_stops_figures(run):
    [stop] = [entry for entry in run("trace", "job", "--json")["entries"] if entry["kind"] == "stop"]
    assert (stop["task"], stop["details"]["limit"]["task"]) == ("job/part/inner", "job")
    text = run("trace", "job")
    assert "part/inner/reader" in text
    assert "max_tokens is 1,000; used 600, requested 500" in text


def test_trace_shows_a_decision_in_full(client, run):
    client.start(id="invoice", payload={"total": 40})
    assert [line.strip() for line in run("trace", "invoice").splitlines() if line.startswith(" ")] == [
        "from NEW to DONE",
        "rule large did not match: ctx.payload['total'] > 100",
        "ctx.payload['total'] = 40",
        "rule rest matched: always",
    ]


def test_report_and_trace_say_what_was_stopped_or_would_have_been(client, run):
    client.open_task("calm")
    agent = client.open_task("loop", profile="hasty").agent("a")
    for _ in range(3):
        agent.send("b", "Please send me the figures for March.")
    report = run("report", "--json")
    assert (report["tasks"], report["tasks_affected"]) == (2, 1)
    assert [(rule["reason"], rule["shadow"], rule["tasks"][0]["task"]) for rule in report["rules"]] == [
        ("repeat", False, "loop"),
        ("rate_limit", True, "loop"),
    ]
    assert "over the limit of 1 set by max_sends_per_minute" in run("report")
    assert "> a to b: Please send me the figures for March." in run("trace", "loop")


def test_users_text_is_printed_as_text(client, run):
    agent = client.open_task(HOSTILE, max_turns=1, labels={"k": HOSTILE}).agent(HOSTILE)
    agent.send("b", HOSTILE)
    agent.send("b", HOSTILE)
    for output in (run("tasks"), run("trace", HOSTILE), run("cost", HOSTILE), run("report")):
        assert r"[bold]x\x1b[2J\nforged" in output
        assert "\x1b" not in output


@pytest.mark.parametrize("command", ["trace", "cost", "dead-letters"])
def test_an_unknown_task_is_named(run, command):
    assert "there is no task 'nope'" in run(command, "nope", status=1)


@pytest.mark.parametrize("who", [[], ["a"]])
def test_pause_holds_until_unpause(client, run, who):
    agent = client.open_task().agent("a")
    assert "is paused" in run("pause", *who, "--note", "incident 12")
    assert "incident 12" in agent.send("b", "hello").refusal.message
    assert run("unpause", *who, "--json")["was_paused"]
    assert agent.send("b", "hello").allowed
    assert "was not paused" in run("unpause", *who)


def test_dead_letters_are_listed_and_sent_again(client, run):
    child = client.open_task("job").child("part")
    [message_id] = child.agent("a").send("b", "Read this.").message_ids
    child.agent("b").receive(ack_timeout=0.01)
    [letter] = eventually(lambda: run("dead-letters", "job", "--json"))
    assert (letter["task"], letter["id"]) == ("job/part", message_id)
    assert "no dead letter '9-9'" in run("dead-letters", "job", "9-9", "--resend", status=1)
    assert "Read this." in run("dead-letters", "job", message_id, "--resend")
    assert [message.id for message in child.agent("b").receive()] == [message_id]
