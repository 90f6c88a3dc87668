import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import Deadlock, Locked
from outrider.models import Wait
from tests.support import PLENTY, eventually


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor()
    yield pool
    pool.shutdown(wait=False)


def deadlock_of(wait):
    """Tries a short wait until the other side's has reached the sidecar. Till then it only runs out."""

    def attempt():
        try:
            with contextlib.suppress(Locked, TimeoutError):
                wait(1e-9)
        except Deadlock as deadlock:
            return deadlock

    return eventually(attempt)


def settled(start):
    """Starts a long wait, and again if it was the one refused, because it arrived during a short one."""
    while True:
        with contextlib.suppress(Deadlock):
            return start()


def test_of_two_agents_waiting_on_each_other_the_second_is_refused_and_can_answer(sidecar, pool):
    task = sidecar.open_task(**PLENTY)
    a, b = task.agent("a"), task.agent("b")
    first = pool.submit(settled, lambda: a.receive(sender="b", wait=60))
    deadlock_of(lambda seconds: b.receive(sender="a", wait=seconds))

    with pytest.raises(Deadlock) as refused:
        b.receive(sender="a", wait=60)
    b.send("a", "You go first.")

    assert str(refused.value) == "deadlock: 'b' waits for a reply from 'a'; 'a' waits for a reply from 'b'"
    assert refused.value.cycle == (Wait("b", task.id, "reply", "a", "a"), Wait("a", task.id, "reply", "b", "b"))
    assert [message.text for message in first.result(10)] == ["You go first."]
    assert task.status().state == "running"
    assert [stop.reason for stop in task.status().stops] == ["deadlock"]


def test_a_child_cannot_await_the_parent_that_awaits_it(sidecar, pool):
    task = sidecar.open_task(**PLENTY)
    child = task.agent("lead").child("search")
    helper = child.agent("helper")
    result = pool.submit(settled, lambda: child.result(wait=60))

    deadlock = deadlock_of(lambda seconds: helper.receive(sender="lead", wait=seconds))
    child.finish({"found": 3})

    assert deadlock.cycle == (
        Wait("helper", child.id, "reply", "lead", "lead"),
        Wait("lead", task.id, "task", child.id, "helper"),
    )
    assert result.result(10) == {"found": 3}


def test_a_parent_cannot_await_the_child_that_awaits_it(sidecar, pool):
    lead = sidecar.open_task(**PLENTY).agent("lead")
    child = lead.child("search")
    helper = child.agent("helper")
    question = pool.submit(settled, lambda: helper.receive(sender="lead", wait=60))

    deadlock = deadlock_of(lambda seconds: child.result(wait=seconds))
    lead.send("search/helper", "Look under src.")

    assert [wait.agent for wait in deadlock.cycle] == ["lead", "helper"]
    assert [message.text for message in question.result(10)] == ["Look under src."]


def test_of_crossed_locks_the_second_is_refused_and_the_first_gets_its_key(sidecar, pool):
    task = sidecar.open_task()
    a, b = task.agent("a"), task.agent("b")

    def take(agent, key, seconds):
        with agent.lock(key, wait=seconds) as lock:
            return lock.token

    with a.lock("x"):
        with b.lock("y") as held:
            first = pool.submit(settled, lambda: take(a, "y", 30))
            deadlock = deadlock_of(lambda seconds: take(b, "x", seconds))
        assert first.result(10) > held.token

    assert deadlock.cycle == (Wait("b", task.id, "lock", "x", "a"), Wait("a", task.id, "lock", "y", "b"))
    assert "'b' waits for the lock on 'x', held by 'a'" in str(deadlock)


async def test_a_free_replica_keeps_a_wait_for_its_name_open(async_sidecar):
    task = await async_sidecar.open_task(**PLENTY)
    a, b, other_b = task.agent("a"), task.agent("b"), task.agent("b")
    await other_b.heartbeat()
    waits = asyncio.gather(a.receive(sender="b", wait=30), b.receive(sender="a", wait=30))
    await asyncio.sleep(0.1)

    await other_b.send("a", "Here is the answer.")
    await task.agent("a").send("b", "Then here is mine.")

    assert [message.sender for (message,) in await waits] == ["b", "a"]
