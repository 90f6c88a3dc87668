import json

import pytest

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2
from outrider_core.settings import DAY, Allowance, EscalationSettings, Link, Settings
from outrider_server.config import load
from tests.core.harness import Harness

CHAIN = (Link(arbiter="judge", allowance=Allowance(tokens=100, turns=2), timeout=60), Link(timeout=600))


def suspended(chain=CHAIN, default="wait", **settings):
    harness = Harness(Settings(escalation=EscalationSettings(chain, default, 2), **settings))
    harness.open_task(name="job", limits={"turns": 0})
    harness.send(task="job", agent="coder", to="qa", text="Please review.")
    return harness


def listed(harness):
    return list(harness.list_escalations().escalations)


def state(harness, task="job"):
    return tasks_pb2.TaskState.Name(harness.get_task(task=task).status.state).removeprefix("TASK_STATE_").lower()


def mail(harness, task, agent):
    return [message.text for message in harness.receive(task=task, agent=agent).messages]


@pytest.mark.parametrize("recover", [lambda harness: harness.space, Harness.replayed, Harness.restored])
@pytest.mark.parametrize(
    ("default", "expected"), [("cancel", "cancelled"), ("finish", "done"), ("resume", "running"), ("wait", "suspended")]
)
def test_each_link_has_its_time_and_then_the_default_applies(default, expected, recover):
    harness = suspended(default=default)
    harness.advance(59)
    harness.space = recover(harness)
    (first,) = listed(harness)
    harness.advance(1)
    (second,) = listed(harness)
    harness.advance(599)
    assert state(harness) == "suspended"
    harness.advance(1)

    assert (first.arbiter, first.expires_in, second.arbiter, second.expires_in) == ("judge", 1, "", 600)
    assert (state(harness), state(harness, first.allowance_task)) == (expected, "done")
    assert [found.HasField("expires_in") for found in listed(harness)] == [False] * (default == "wait")


def test_with_no_chain_a_task_stays_listed_whatever_the_default():
    harness = suspended((), "cancel")
    harness.advance(DAY)

    assert [found.task for found in listed(harness)] == ["job"]


def test_passing_on_from_the_last_link_does_not_escape_the_default():
    harness = suspended(CHAIN[:1], "cancel")
    harness.advance(20)
    harness.resolve(task="job", agent="judge", action="ACTION_PASS_ON")

    assert [(found.arbiter, found.expires_in) for found in listed(harness)] == [("", 40)]
    harness.advance(40)
    assert state(harness) == "cancelled"


def test_resuming_by_default_is_capped_too():
    harness = suspended(CHAIN[:1], "resume")
    states = []
    for _ in range(3):
        harness.advance(60)
        states.append(state(harness))
        harness.send(task="job", agent="coder", to="qa", text="Please review.")

    assert states == ["running", "running", "suspended"]


def test_a_task_out_of_time_is_not_resumed_by_default():
    harness = Harness(Settings(escalation=EscalationSettings(CHAIN[:1], "resume", 2)))
    harness.open_task(name="job", limits={"time": 10})
    harness.advance(10)
    harness.advance(60)

    assert [(found.resumes_left, found.arbiter) for found in listed(harness)] == [(2, "")]


@pytest.mark.parametrize("add", [{"tokens": 101}, {"turns": 3}, {"tool_calls": 21}, {"cost_micros": 1}, {"time": 601}])
def test_an_arbiter_adds_no_more_than_its_allowance(add):
    harness = suspended()

    assert harness.resolve(task="job", agent="judge", action="ACTION_RESUME", add=add).refusal.reason == (
        common.REASON_ALLOWANCE
    )
    assert state(harness) == "suspended"


def test_an_arbiter_that_overspends_is_not_asked_about_itself_and_can_still_decide():
    harness = suspended()
    allowance = listed(harness)[0].allowance_task
    harness.send(task=allowance, agent="judge", to="judge", text="Thinking.", tokens=101)

    assert [(found.task, found.arbiter) for found in listed(harness)] == [("job", "judge"), (allowance, "")]
    harness.resolve(task="job", agent="judge", action="ACTION_CANCEL")
    assert listed(harness) == []


def test_ending_a_task_closes_its_escalation_and_its_allowance():
    harness = suspended()
    allowance = listed(harness)[0].allowance_task
    harness.cancel_task(task="job")
    harness.advance(DAY)

    assert (listed(harness), state(harness, allowance)) == ([], "done")
    assert harness.resolve(task="job", action="ACTION_RESUME").refusal.reason == common.REASON_NOT_FOUND


def test_a_resume_clears_the_evidence():
    harness = Harness()
    harness.open_task(name="job", limits={"turns": 100})

    def three_times():
        return [harness.send(task="job", agent="a", to="b", text="Send me the report.").allowed for _ in range(3)]

    assert three_times() == [True, True, False]
    harness.resolve(task="job", action="ACTION_RESUME")
    assert three_times() == [True, True, False]


def test_guidance_reaches_an_agent_whose_long_name_the_evidence_shortens():
    harness, name = Harness(), "planner-" * 20
    harness.open_task(name="job")
    for _ in range(3):
        harness.send(task="job", agent=name, to="b", text="Send me the report.")
    harness.resolve(task="job", action="ACTION_RESUME", guidance="There is no report.")

    assert mail(harness, "job", name) == ["There is no report."]


def test_guidance_reaches_each_member_of_a_group_once():
    harness = suspended(groups={"qa": ("ann", "bob", "coder")})
    harness.resolve(task="job", action="ACTION_RESUME", guidance="Be brief.")

    assert [mail(harness, "job", name) for name in ("coder", "ann", "bob", "qa")] == [["Be brief."]] * 3 + [[]]


@pytest.mark.parametrize("limited", ["job", "job/part", "job/part/leaf"])
def test_guidance_finds_a_childs_agent_and_its_opener_whichever_task_was_suspended(limited):
    harness = Harness()
    for task, opener in (("job", ""), ("job/part", "lead"), ("job/part/leaf", "planner")):
        parent, _, name = task.rpartition("/")
        harness.open_task(task=parent, name=name, agent=opener, limits={"turns": 0 if task == limited else 9})
    harness.send(task="job/part/leaf", agent="worker", to="planner", text="Which folder?")
    assert [found.task for found in listed(harness)] == [limited]
    assert state(harness) == ("suspended" if limited == "job" else "running")

    harness.resolve(task=limited, action="ACTION_RESUME", guidance="Use src.", add={"turns": 1})

    assert mail(harness, "job/part/leaf", "worker") == mail(harness, "job/part", "planner") == ["Use src."]
    assert harness.send(task="job/part/leaf", agent="worker", to="planner", text="Found it.").allowed


def test_guidance_stays_in_a_child_whose_agent_has_its_openers_name():
    harness = Harness()
    harness.open_task(name="job")
    harness.open_task(task="job", name="part", agent="solver", limits={"turns": 0})
    harness.send(task="job/part", agent="solver", handle="inner", to="critic", text="Is this right?")
    harness.resolve(task="job/part", action="ACTION_RESUME", guidance="Stop asking.")

    assert (mail(harness, "job/part", "solver"), mail(harness, "job", "solver")) == (["Stop asking."], [])


def test_a_reroute_names_a_known_agent_and_tells_it_why():
    harness = suspended(agents=frozenset({"coder", "qa", "senior"}))

    refused = harness.resolve(task="job", action="ACTION_REROUTE", to="senoir")
    harness.resolve(task="job", action="ACTION_REROUTE", to="senior")

    assert refused.refusal.reason == common.REASON_UNKNOWN_RECIPIENT
    assert "has used 0 of its 0 turns" in mail(harness, "job", "senior")[0]


def test_a_workflow_is_rerouted_to_a_stage_with_a_patched_payload_and_guidance(tmp_path):
    (config := tmp_path / "outrider.yaml").write_text("""
        stages:
          NEW: [{condition: "ctx.payload['ok']", goto: FIX}, {escalate: true}]
          FIX: [{target: fixer, next: DONE}]
    """)
    harness = Harness(load(config))
    harness.start_workflow(id="job", workflow="default", payload_json='{"ok": false}')

    refused = harness.resolve(task="job", action="ACTION_REROUTE", to="FIKS")
    harness.resolve(task="job", action="ACTION_REROUTE", to="FIX", guidance="Redo it.", payload_json='{"page": 2}')

    (step,) = harness.claim_steps(agent="fixer").steps
    assert "no stage 'FIKS'" in refused.refusal.message
    assert (step.guidance, json.loads(step.payload_json)) == ("Redo it.", {"ok": False, "page": 2})


def test_tasks_that_fall_due_together_each_get_their_own_allowance():
    harness = Harness(Settings(escalation=EscalationSettings(CHAIN)))
    for number in range(20):
        harness.open_task(name=f"job-{number}", limits={"time": 5})
    harness.advance(5)

    assert len({found.allowance_task for found in listed(harness)}) == 20
