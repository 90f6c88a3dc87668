import pytest

from outrider.v1 import common_pb2 as common
from outrider.v1.tasks_pb2 import TaskState
from outrider_core.rules.shared.outcomes import Invalid
from outrider_core.settings import DAY, EscalationSettings, Link, Profile, Settings
from outrider_server.config import load
from tests.core.harness import Harness


def watched(profile=None, **settings):
    harness = Harness(Settings(profiles={"default": profile or Profile(silence=60)}, **settings))
    harness.open_task(name="job")
    return harness


def after(harness, seconds, task="job"):
    """The task's state once that long has passed, a second at a time."""
    for _ in range(seconds):
        harness.advance(1)
    return TaskState.Name(harness.get_task(task=task).status.state).removeprefix("TASK_STATE_").lower()


def cause(harness):
    (escalation,) = harness.list_escalations().escalations
    return escalation.cause


def test_a_silent_task_is_suspended_and_names_its_agents():
    harness = watched()
    harness.send(task="job", agent="lead", to="worker", text="Start on the index.")

    assert (after(harness, 59), after(harness, 2)) == ("running", "suspended")
    assert (cause(harness).reason, cause(harness).limit.value) == (common.REASON_SILENCE, 60)
    assert cause(harness).evidence.agents == ["lead", "worker"]


@pytest.mark.parametrize(
    ("act", "expected"),
    [
        (lambda harness: harness.heartbeat(task="job", agent="worker"), "running"),
        (lambda harness: harness.put(task="job", key="note", json="1"), "running"),
        (lambda harness: harness.charge(task="job/part", agent="worker", tokens=1), "running"),
        (lambda harness: harness.finish_task(task="job/part"), "running"),
        (lambda harness: harness.get_task(task="job"), "suspended"),
        (lambda harness: harness.receive(task="job", agent="worker", handle="w", wait_seconds=600), "suspended"),
    ],
    ids=["heartbeat", "write", "spending in a child", "a child's end", "read", "wait"],
)
def test_changes_and_heartbeats_are_activity_but_reading_and_waiting_are_not(act, expected):
    harness = watched()
    harness.open_task(task="job", name="part")
    after(harness, 50)

    act(harness)

    assert (after(harness, 50), after(harness, 12)) == (expected, "suspended")


def test_a_heartbeat_can_announce_a_long_quiet():
    harness = watched()
    harness.heartbeat(task="job", quiet_for_seconds=300)

    assert (after(harness, 359), after(harness, 2)) == ("running", "suspended")


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_a_heartbeat_needs_a_real_span(seconds):
    with pytest.raises(Invalid, match="quiet_for_seconds"):
        watched().heartbeat(task="job", quiet_for_seconds=seconds)


def test_waiting_for_a_decision_on_a_child_is_not_silence_and_the_count_starts_after_it():
    harness = watched(escalation=EscalationSettings((Link(timeout=175),), "cancel"))
    harness.open_task(task="job", name="part", limits={"turns": 0})
    harness.send(task="job/part", agent="a", to="b", text="Hello.")

    assert after(harness, 175, "job/part") == "cancelled"
    assert (after(harness, 59), after(harness, 2)) == ("running", "suspended")


def test_a_queued_or_leased_step_is_not_silence(tmp_path):
    (config := tmp_path / "outrider.yaml").write_text("stages: {NEW: [{target: reader, lease: 4m, next: DONE}]}")
    harness = watched(workflows=load(config).workflows)
    harness.start_workflow(id="run", workflow="default")

    assert after(harness, 200, "run") == "running"
    assert harness.claim_steps(agent="reader").steps
    assert after(harness, 200, "run") == "running"


def test_a_paused_agent_is_not_silent_and_gets_the_whole_span_afterwards():
    harness = watched()
    harness.charge(task="job", agent="worker", tokens=1)
    harness.pause(agent="worker")

    assert after(harness, 235) == "running"
    harness.unpause(agent="worker")
    assert (after(harness, 59), after(harness, 2)) == ("running", "suspended")


def test_a_resume_starts_the_count_again():
    harness = watched()
    after(harness, 500)
    harness.resolve(task="job", action="ACTION_RESUME")

    assert (after(harness, 59), after(harness, 2)) == ("running", "suspended")


@pytest.mark.parametrize("recover", [Harness.replayed, Harness.restored])
@pytest.mark.parametrize("profile", [Profile(silence=60), Profile(max_time=60)])
def test_the_count_goes_on_after_recovery(recover, profile):
    harness = watched(profile)
    after(harness, 40)
    harness.space = recover(harness)

    assert (after(harness, 19), after(harness, 2)) == ("running", "suspended")


def test_a_deadline_suspends_a_busy_task_and_a_resume_must_add_time():
    harness = watched(Profile(max_time=60))
    harness.heartbeat(task="job", quiet_for_seconds=1_000)
    assert (after(harness, 59), after(harness, 500)) == ("running", "suspended")
    assert cause(harness).reason == common.REASON_TIME_LIMIT

    assert "more seconds" in harness.resolve(task="job", action="ACTION_RESUME").refusal.message
    harness.resolve(task="job", action="ACTION_RESUME", add={"time": 30})

    assert (after(harness, 29), after(harness, 1)) == ("running", "suspended")


@pytest.mark.parametrize("order", [("job", "job/part"), ("job/part", "job")])
def test_suspensions_that_overlap_are_taken_off_a_deadline_once(order):
    harness = watched(Profile(max_turns=0))
    harness.open_task(task="job", name="part", limits={"tool_calls": 0})
    harness.open_task(task="job/part", name="leaf", limits={"time": 60})
    after(harness, 10)
    harness.send(task="job/part", agent="a", to="shell", text="ls", kind="KIND_TOOL_CALL")
    after(harness, 100)
    harness.send(task="job", agent="a", to="b", text="Hello.")
    for task in order:
        after(harness, 100)
        assert not harness.resolve(task=task, action="ACTION_RESUME").HasField("refusal")

    assert (after(harness, 49, "job/part/leaf"), after(harness, 1, "job/part/leaf")) == ("running", "suspended")


@pytest.mark.parametrize("shadow", [{"mode": "shadow"}, {"shadow": frozenset({"silence", "time_limit"})}])
def test_shadow_mode_records_each_rule_once_and_an_idle_task_still_expires(shadow):
    harness = watched(Profile(silence=60, max_time=90), **shadow)

    assert after(harness, 300) == "running"
    stops = {(stop.reason, stop.shadow, stop.count) for stop in harness.get_task(task="job").status.stops}
    assert stops == {(common.REASON_SILENCE, True, 1), (common.REASON_TIME_LIMIT, True, 1)}
    harness.advance(7 * DAY)
    assert after(harness, 0) == "cancelled"
    assert "limits.idle_task" in harness.get_task(task="job").status.note
