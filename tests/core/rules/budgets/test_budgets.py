from decimal import Decimal

import pytest

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2
from outrider_core.rules.shared.outcomes import Invalid
from outrider_core.settings import Price, Profile, Settings, SpaceBudget
from outrider_core.state.waits import Waiter
from tests.core.harness import Harness

PRICES = {
    "big": Price(Decimal("2.5"), Decimal(10), Decimal("1.25")),
    "small-*": Price(Decimal("0.1"), Decimal("0.4")),
    "small-pro-*": Price(Decimal(1), Decimal(1)),
}
A = {"task": "t", "agent": "a"}


def opened(limits, **settings):
    space = Harness(Settings(prices=PRICES, **settings))
    space.open_task(name="t", limits=limits)
    return space


def status(space, task="t"):
    return space.get_task(task=task).status


@pytest.mark.parametrize(
    ("usage", "micros"),
    [
        ({"model": "big", "input_tokens": 1000, "cached_tokens": 400, "output_tokens": 100}, 1500 + 500 + 1000),
        ({"model": "big", "tokens": 100}, 1000),
        ({"model": "small-1", "input_tokens": 11, "cached_tokens": 11}, 2),
        ({"model": "small-pro-1", "input_tokens": 11}, 11),
        ({"model": "unlisted", "tokens": 100}, 0),
    ],
)
def test_tokens_are_priced_by_model_and_kind_and_rounded_up(usage, micros):
    assert opened({}).charge(**A, **usage).cost_micros == micros


@pytest.mark.parametrize(
    "usage", [{}, {"tokens": -1}, {"input_tokens": 1, "cached_tokens": 2}, {"tokens": 1, "output_tokens": 2}]
)
def test_counts_that_cannot_be_true_are_malformed(usage):
    with pytest.raises(Invalid):
        opened({}).charge(**A, **usage)


def test_money_is_held_and_refused_like_tokens():
    space = opened({"cost_micros": 1500})
    hold = space.reserve(**A, tokens=100, model="big").hold
    assert space.reserve(**A, tokens=100, model="big").refusal.reason == common.REASON_HELD
    space.settle(**A, hold=hold, output_tokens=90)
    refusal = space.reserve(**A, tokens=100, model="big").refusal
    assert (refusal.reason, refusal.limit.name) == (common.REASON_COST_LIMIT, "max_cost_micros")
    assert (refusal.limit.used, status(space).state) == (900, tasks_pb2.TASK_STATE_RUNNING)


def test_under_a_money_limit_an_unpriced_model_is_refused_or_if_already_used_costs_the_most():
    space = opened({"cost_micros": 10_000})
    assert space.reserve(**A, tokens=1, model="unlisted").refusal.reason == common.REASON_UNPRICED_MODEL
    hold = space.reserve(**A, tokens=100).hold
    assert space.settle(**A, hold=hold, output_tokens=100, model="unlisted").cost_micros == 1000
    assert space.get_trace(task="t").entries[-1].kind == "overrun"


def test_shadowing_the_money_limit_lets_an_unpriced_model_through():
    reply = opened({"cost_micros": 10}, shadow=frozenset({"cost_limit"})).reserve(**A, tokens=1, model="unlisted")
    assert reply.hold
    assert [refusal.reason for refusal in reply.would_refuse] == [common.REASON_UNPRICED_MODEL]


def test_settling_with_only_a_model_prices_what_was_held():
    space = opened({})
    assert space.settle(**A, hold=space.reserve(**A, tokens=100).hold, model="big").cost_micros == 1000


def test_a_waiting_reservation_gets_room_that_comes_back_and_is_refused_room_that_is_spent():
    space = opened({"tokens": 1000})
    hold = space.reserve(**A, tokens=1000).hold
    large, small = (space.reserve(**A, tokens=tokens, wait_seconds=60) for tokens in (800, 500))
    space.settle(**A, hold=hold, tokens=400)
    woken = dict(space.space.woken)
    assert woken[large].refusal.reason == common.REASON_TOKEN_LIMIT
    assert woken[small].tokens == 500


def test_a_renewed_hold_lasts_and_a_late_settlement_corrects_an_expired_one_once():
    space = opened({"tokens": 1000})
    hold = space.reserve(**A, tokens=500, ttl_seconds=10).hold
    space.advance(9)
    space.renew_hold(**A, hold=hold)
    space.advance(9)
    assert status(space).held.tokens == 500
    space.advance(1)
    assert (status(space).spent.tokens, status(space).unconfirmed_tokens) == (500, 500)
    assert space.renew_hold(**A, hold=hold).refusal.reason == common.REASON_HOLD_ENDED

    assert space.settle(**A, hold=hold, tokens=700).overrun_tokens == 200
    assert space.settle(**A, hold=hold, tokens=700).refusal.reason == common.REASON_HOLD_ENDED
    assert (status(space).spent.tokens, status(space).unconfirmed_tokens) == (700, 0)


def test_a_hold_is_settled_against_every_ancestor_after_the_tree_is_archived():
    space = opened({"tokens": 1000})
    space.open_task(task="t", name="c")
    hold = space.reserve(task="t/c", agent="a", tokens=500).hold
    space.finish_task(task="t")
    assert not space.space.world.tasks
    space.settle(task="t/c", hold=hold, tokens=300)
    assert space.list_tasks().tasks[0].spent.tokens == 300
    assert not space.replayed().world.tasks


def test_a_space_budget_binds_all_tasks_until_the_next_period():
    space = opened({}, space_budgets={"*": SpaceBudget("hour", max_tokens=1000)})
    space.open_task(name="other")
    space.charge(task="other", tokens=900)
    space.advance(600)
    assert status(space).remaining.tokens == 100
    verdict = space.send(**A, to="b", text="hello", tokens=200)
    assert (verdict.refusal.reason, verdict.refusal.retry_after) == (common.REASON_SPACE_BUDGET, 3000)
    assert "stopped" not in verdict.advice
    assert status(space).state == tasks_pb2.TASK_STATE_RUNNING
    assert space.reserve(**A, tokens=1001).refusal.retry_after == 0
    space.advance(3000)
    assert space.charge(**A, tokens=1000).tokens == 1000

    space.wall -= 7200
    space.advance(0)
    assert space.charge(**A, tokens=1).refusal.reason == common.REASON_SPACE_BUDGET


def test_a_refund_does_not_credit_a_later_period():
    space = opened({}, space_budgets={"default": SpaceBudget("hour", max_tokens=1000)})
    hold = space.reserve(**A, tokens=800, ttl_seconds=1).hold
    space.advance(1)
    space.advance(3600)
    space.charge(**A, tokens=900)
    space.release_hold(**A, hold=hold)
    assert status(space).remaining.tokens == 100


@pytest.mark.parametrize(
    ("limits", "call", "reason"),
    [
        ({"tokens": 1000}, lambda space: space.charge(task="t/c", tokens=1001), common.REASON_TOKEN_LIMIT),
        ({}, lambda space: space.charge(task="t/c", tokens=5001), common.REASON_SPACE_BUDGET),
        ({"cost_micros": 9}, lambda space: space.charge(task="t/c", tokens=1, model="x"), common.REASON_UNPRICED_MODEL),
        ({}, lambda space: space.open_task(task="t/c", name="d"), common.REASON_DESCENDANT_LIMIT),
    ],
)
def test_a_child_in_shadow_mode_is_still_bound_by_its_ancestors(limits, call, reason):
    profiles = {"default": Profile(max_descendants=1), "watched": Profile(mode="shadow")}
    space = opened(limits, profiles=profiles, space_budgets={"*": SpaceBudget("day", max_tokens=5000)})
    space.open_task(task="t", name="c", profile="watched")
    assert call(space).refusal.reason == reason


def test_in_shadow_mode_a_reservation_that_would_have_waited_is_no_stop():
    space = opened({"tokens": 1000}, mode="shadow")
    space.reserve(**A, tokens=1000)
    assert not space.reserve(**A, tokens=10, wait_seconds=5).would_refuse
    assert space.reserve(**A, tokens=10).would_refuse[0].reason == common.REASON_HELD


def test_raising_a_limit_lets_a_waiting_reservation_in():
    space = opened({"tokens": 1000})
    space.reserve(**A, tokens=1000)
    assert isinstance(waiter := space.reserve(**A, tokens=500, wait_seconds=5), Waiter)
    space.raise_limits(task="t", add={"tokens": 500})
    assert dict(space.space.woken)[waiter].tokens == 500


def test_a_reservation_waits_for_room_that_another_task_holds_in_the_space():
    space = opened({}, space_budgets={"*": SpaceBudget("day", max_tokens=1000)})
    space.open_task(name="other")
    hold = space.reserve(task="other", tokens=1000).hold
    waiter = space.reserve(**A, tokens=500, wait_seconds=5)
    space.settle(task="other", hold=hold, tokens=500)
    assert dict(space.space.woken)[waiter].tokens == 500
