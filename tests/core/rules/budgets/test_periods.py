from outrider_core.settings import Settings, SpaceBudget
from tests.core.harness import Harness


def test_a_new_hour_wakes_a_reservation_that_it_makes_room_for():
    core = Harness(Settings(space_budgets={"default": SpaceBudget("hour", max_tokens=1_000)}))
    core.open_task(name="t")
    core.charge(task="t", tokens=600)
    core.reserve(task="t", tokens=300, ttl_seconds=7_200)
    waiter = core.reserve(task="t", tokens=200, wait_seconds=7_200)

    core.advance(3_599)
    assert core.space.woken == []
    core.advance(2)

    ((woken, response),) = core.space.woken
    assert (woken, response.tokens, response.HasField("refusal")) == (waiter, 200, False)
