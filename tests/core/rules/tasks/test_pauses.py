import pytest

from outrider.v1 import common_pb2 as common
from outrider.v1 import gateway_pb2, tasks_pb2
from outrider_core.routing.table import Rule, Workflow
from outrider_core.settings import HOUR, Profile, Settings
from tests.core.harness import Harness

A = {"task": "t", "agent": "a"}
either = pytest.mark.parametrize("paused", ["", "a"], ids=["space", "agent"])


@pytest.fixture
def space():
    stages = {"S": (Rule(id="r", target="a", next=("DONE",)),)}
    workflow = Workflow(name="w", start="S", terminal=("DONE",), stages=stages)
    space = Harness(Settings(workflows={"w": workflow}))
    space.open_task(name="t")
    return space


def still_has(space):
    """Its hold, its lock and its message."""
    return [
        bool(space.get_task(task="t").status.held.tokens),
        bool(space.list_locks(task="t").locks),
        any(box.state_of(1) == "delivered" for box in space.space.world.tasks["t"].mailboxes.values()),
    ]


def hold_and_mail(space):
    hold = space.reserve(**A, tokens=10, ttl_seconds=10).hold
    space.send(task="t", agent="b", to="a", text="Here is the draft.")
    return hold


@either
def test_nothing_new_starts_but_what_is_in_flight_can_end(space, paused):
    hold = space.reserve(**A, tokens=10).hold
    space.pause(agent=paused, note="incident 12")
    refusals = [
        space.reserve(**A, tokens=1).refusal,
        space.charge(**A, tokens=1).refusal,
        space.send(**A, to="b", text="hello").refusal,
        space.claim_steps(agent="a").refusal,
    ]
    assert all(it.reason == common.REASON_PAUSED and "incident 12" in it.message for it in refusals)
    assert space.reserve(task="t", agent="b", tokens=1).HasField("refusal") == (not paused)
    assert space.send(**A, to="tool", text="done", kind=gateway_pb2.KIND_TOOL_RESULT).allowed
    assert space.settle(**A, hold=hold, tokens=5).tokens == 5
    assert not space.finish_task(**A).HasField("refusal")


@either
def test_a_reservation_waits_out_a_pause(space, paused):
    space.pause(agent=paused)
    waiter = space.reserve(**A, tokens=7, wait_seconds=60)
    assert space.unpause(agent=paused).was_paused
    assert dict(space.space.woken)[waiter].tokens == 7
    assert not space.unpause(agent=paused).was_paused


@either
def test_deadlines_stand_still_even_through_a_restart(space, paused):
    hold_and_mail(space)
    space.acquire_lock(**A, key="k", ttl_seconds=10)
    space.receive(**A, ack_timeout_seconds=10)
    space.advance(4)
    space.pause(agent=paused)
    space.advance(HOUR)
    space.space = space.restored()
    space.unpause(agent=paused)
    space.advance(5)
    assert still_has(space) == [True] * 3
    space.advance(1)
    assert still_has(space) == [False] * 3


@either
def test_a_deadline_set_during_a_pause_gets_its_own_length_and_no_more(space, paused):
    hold = hold_and_mail(space)
    space.pause(agent=paused)
    space.advance(HOUR)
    space.renew_hold(**A, hold=hold)
    space.acquire_lock(**A, key="k", ttl_seconds=10)
    space.receive(**A, ack_timeout_seconds=10)
    space.advance(60)
    space.unpause(agent=paused)
    space.advance(9)
    assert still_has(space) == [True] * 3
    space.advance(1)
    assert still_has(space) == [False] * 3


@either
def test_a_step_queued_during_a_pause_has_its_queue_timeout_from_the_end_of_it(space, paused):
    space.pause(agent=paused)
    space.advance(HOUR)
    space.start_workflow(workflow="w", id="run")
    space.advance(HOUR)
    space.unpause(agent=paused)
    space.advance(599)
    assert space.get_task(task="run").status.state == tasks_pb2.TASK_STATE_RUNNING
    space.advance(1)
    assert space.get_task(task="run").status.state == tasks_pb2.TASK_STATE_SUSPENDED


@either
def test_a_pause_is_not_taken_for_silence(paused):
    space = Harness(Settings(profiles={"default": Profile(silence=60)}))
    space.open_task(name="t")
    space.charge(**A, handle="h", tokens=1)
    space.pause(agent=paused)
    space.advance(59)
    space.unpause(agent=paused)
    space.advance(30)
    assert space.get_task(task="t").status.state == tasks_pb2.TASK_STATE_RUNNING


def test_a_nameless_callers_lease_that_falls_due_in_a_paused_space_still_ends(space):
    space.advance(1)
    space.pause()
    space.acquire_lock(key="k", ttl_seconds=1e-300)  # too short to move the deadline off the present
    space.advance(1)
    space.unpause()
    space.advance(1)
    assert not space.list_locks().locks
