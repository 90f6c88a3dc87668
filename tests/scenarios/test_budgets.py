import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import BudgetExceeded
from tests.support import eventually


def test_of_twenty_reservations_at_once_exactly_those_that_fit_succeed(sidecar):
    task = sidecar.open_task(max_tokens=1_000)
    together = threading.Barrier(20)

    def reserve(number):
        together.wait()
        try:
            return task.agent(f"caller-{number}").reserve(tokens=300)
        except BudgetExceeded:
            return None

    with ThreadPoolExecutor(20) as pool:
        holds = list(filter(None, pool.map(reserve, range(20))))

    status = task.status()
    assert len(holds) == 3
    assert (status.tokens_spent, status.held.tokens, status.state) == (0, 900, "running")


def test_abandoned_holds_become_unconfirmed_spend_or_are_released_by_profile(connect):
    sidecar = connect("profiles: {lenient: {expired_holds: release}}")
    strict, lenient = sidecar.open_task(max_tokens=1_000), sidecar.open_task(max_tokens=1_000, profile="lenient")
    for task in (strict, lenient):
        for number in range(4):
            task.agent(f"caller-{number}").reserve(tokens=250, ttl=2)
        with pytest.raises(BudgetExceeded) as refused:
            task.agent("late").reserve(tokens=100)
        assert refused.value.reason == "held"

    eventually(lambda: strict.status().held.tokens == lenient.status().held.tokens == 0)

    assert (strict.status().tokens_spent, strict.status().unconfirmed_tokens) == (1_000, 1_000)
    assert lenient.agent("late").reserve(tokens=1_000).tokens == 1_000


def test_runaway_children_meet_the_cap_and_the_roots_budget(sidecar):
    root = sidecar.open_task(max_tokens=10_000, max_descendants=12)
    tree, refusals, spenders = [root], [], 0
    for parent in tree:
        for name in "abc":
            try:
                tree.append(parent.child(name))
            except BudgetExceeded as refused:
                refusals.append(refused)
    for descendant in tree[1:]:
        try:
            descendant.agent("worker").charge(tokens=1_000)
            spenders += 1
        except BudgetExceeded as refused:
            refusals.append(refused)

    assert len(tree) == 13
    assert (refusals[0].limit.name, refusals[0].limit.value) == ("max_descendants", 12)
    assert "max_descendants 12" in str(refusals[0])
    assert (refusals[-1].reason, refusals[-1].limit.task) == ("token_limit", root.id)
    assert (spenders, root.status().tokens_spent) == (10, 10_000)


async def test_parallel_calls_that_wait_for_room_all_finish(async_sidecar):
    root = await async_sidecar.open_task(max_tokens=500_000)
    most_held = 0

    async def call_model(child):
        nonlocal most_held
        async with await child.agent("worker").reserve(tokens=20_000, wait=30) as hold:
            most_held = max(most_held, (await root.status()).held.tokens)
            await asyncio.sleep(0.3)
            await hold.settle(tokens=5_000)

    children = [await root.child(f"part-{number}") for number in range(10)]
    await asyncio.gather(*(call_model(child) for child in children for _ in range(4)))

    assert 20_000 < most_held <= 500_000
    assert (await root.status()).tokens_spent == 200_000
