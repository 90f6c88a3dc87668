"""The detectors judge a message by who really receives it."""

import json

import pytest

from outrider import Client
from outrider_server.process import SidecarProcess
from tests.core.detectors.scripts import FUNCTIONS
from tests.support import run_cli


@pytest.fixture
def open_task(tmp_path):
    def start(config=""):
        (tmp_path / "outrider.yaml").write_text(config)
        running.append(SidecarProcess("memory", tmp_path / "outrider.yaml").__enter__())
        return Client(running[0].address).open_task(max_turns=1_000, max_tokens=10**6)

    running = []
    yield start
    running[0].__exit__()


def rounds_allowed(ask, answer, answers):
    return sum(ask("Give me the next item.").allowed and answer(text).allowed for text in answers)


@pytest.mark.parametrize(
    ("answers", "allowed"), [(FUNCTIONS[:20], 20), (["There is nothing in the queue yet."] * 20, 2)]
)
@pytest.mark.parametrize("asker", ["lead", "worker"])
def test_answers_count_across_a_child_task(open_task, asker, answers, allowed):
    lead = open_task().agent("lead")
    worker = lead.child("kid").agent("worker")
    ways = [lambda text: lead.send("kid/worker", text), lambda text: worker.send("lead", text)]
    assert rounds_allowed(*(ways if asker == "lead" else ways[::-1]), answers) == allowed


def test_an_answer_that_is_diverted_to_the_supervisor_counts_for_it(open_task):
    task = open_task("{talk: supervisor_only, supervisor: lead}")
    lead, worker = task.agent("lead"), task.agent("worker")
    assert rounds_allowed(lambda it: lead.send("worker", it), lambda it: worker.send("qa", it), FUNCTIONS[:20]) == 20


@pytest.mark.parametrize(("name", "allowed"), [("outsider", 2), ("member", 20)])
def test_a_message_to_a_group_is_progress_only_for_its_members(open_task, name, allowed):
    task = open_task("groups: {team: [lead, member]}")
    agent, made = task.agent(name), 0
    while made < 20 and agent.tool_call("shell", "make deploy").allowed:
        agent.tool_result("shell", "Error: permission denied", failed=True)
        task.agent("lead").send("team", f"I have finished {FUNCTIONS[(made := made + 1)]}.")
    assert made == allowed


def test_a_stopped_task_can_be_replayed_against_another_threshold(open_task, tmp_path):
    task = open_task()
    lead = task.agent("lead")
    worker = lead.child("kid").agent("worker")
    assert (
        rounds_allowed(lambda it: lead.send("kid/worker", it), lambda it: worker.send("lead", it), FUNCTIONS[:5]) == 5
    )
    while lead.tool_call("shell", "make deploy").allowed:
        lead.tool_result("shell", "Error: permission denied")
    at = ("--address", task._transport.connector.address, "--json")
    (saved := tmp_path / "logs/trace.json").parent.mkdir()
    saved.write_text(run_cli("trace", task.id, *at).stdout)
    replays = (["--task", task.id], [saved.parent], ["--task", task.id, "--set", "repeats=4"])
    assert [json.loads(run_cli("replay", *it, *at).stdout)["stopped_at"] for it in replays] == [14, 14, None]
    assert "greater than or equal to 2" in run_cli("replay", saved, "--set", "repeats=1").stderr
