"""Rare orders of events, most of them found by the simulation, each as the shortest story that shows it."""

import pytest

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as tasks
from tests.core.rules.flows import Flow


@pytest.fixture
def flow(tmp_path):
    flow = Flow(tmp_path, "stages: {A: [{target: a, backoff: 2s, next: DONE}]}")
    flow.start()
    return flow


def suspend(flow):
    assert not flow.send(task="doc", agent="a", to="b", text="Hello.", tokens=10**6).allowed


def test_an_ended_child_gives_back_the_room_that_its_conversation_took(flow):
    flow.open_task(task="doc", name="child")
    flow.send(task="doc/child", agent="a", to="b", text="Here is the draft.")
    flow.finish_task(task="doc/child")

    assert flow.restored().world.size == flow.space.world.size


def test_retrying_a_suspended_run_restarts_the_clocks_of_its_children(flow):
    flow.open_task(task="doc", name="child", limits={"time": 10})
    flow.advance(4)
    suspend(flow)
    flow.advance(100)
    flow.retry_task(task="doc")

    flow.advance(5)
    assert flow.get_task(task="doc/child").status.remaining.time == 1
    flow.advance(1)
    assert flow.stopped_for() == ["time_limit"]


def test_a_paused_agents_lock_and_backoff_stand_still(flow):
    (step,) = flow.claim("a")
    flow.acquire_lock(key="k", agent="a", ttl_seconds=10)
    flow.pause(agent="a")
    flow.advance(100)
    flow.fail(step)

    assert flow.list_locks().locks[0].expires_in == 10
    flow.unpause(agent="a")
    flow.advance(2)
    assert [step.attempt for step in flow.claim("a")] == [2]


def test_a_waiter_keeps_its_place_through_a_pause(flow):
    flow.claim("a")
    first = flow.claim_steps(agent="a", wait_seconds=9)
    flow.pause()
    flow.claim_steps(agent="a", wait_seconds=9)
    flow.start("another")
    flow.unpause()

    assert [waiter for waiter, _ in flow.space.woken] == [first]


def test_a_waiting_reservation_hears_at_once_that_an_ancestor_is_suspended(flow):
    flow.open_task(task="doc", name="child")
    flow.pause(agent="idler")
    flow.reserve(task="doc/child", agent="idler", tokens=1, wait_seconds=9)
    suspend(flow)

    assert [reply.refusal.reason for _, reply in flow.space.woken] == [common.REASON_TASK_SUSPENDED]


def test_a_worker_cannot_close_an_escalation_by_finishing_the_run(flow):
    (step,) = flow.claim("a")
    suspend(flow)

    assert flow.done(step, {"ok": True}) is None
    assert (flow.where(), flow.stopped_for()) == (("suspended", "DONE"), ["token_limit"])
    flow.decide()
    assert (flow.get_task(task="doc").status.state, flow.payload()) == (tasks.TASK_STATE_DONE, {"ok": True})
