from decimal import Decimal

import pytest

from outrider.v1 import common_pb2 as common
from outrider_core.settings import Price, Profile, Settings, SpaceBudget
from tests.core.harness import Harness

PRICES = {"m": Price(Decimal(1), Decimal(10))}


def space(limits, **settings):
    core = Harness(Settings(prices=PRICES, **settings))
    core.open_task(name="t", limits={"tokens": 10**9} | limits)
    return core


def fit(core, output, task="t", **how):
    return core.reserve(
        task=task, model="m", input_tokens=1_000, output_tokens=output, fit={"least_output_tokens": 256, **how}
    )


def stops(core):
    return [(stop.reason, stop.shadow) for stop in core.get_task(task="t").status.stops]


@pytest.mark.parametrize(
    ("limits", "uncapped", "cap"),
    [
        ({"tokens": 129_000}, False, 0),
        ({"tokens": 50_000}, False, 49_000),
        ({"tokens": 257_000}, True, 0),
        ({"tokens": 51_000}, True, 25_000),
        ({"tokens": 6_000}, True, 4_096),
        ({"tokens": 2_000}, True, 1_000),
        ({"cost_micros": 10_000_000}, True, 0),
        ({"cost_micros": 101_000}, False, 10_000),
        ({"cost_micros": 101_000, "tokens": 9_500}, True, 4_250),
    ],
)
def test_a_call_is_capped_only_when_the_budget_is_short(limits, uncapped, cap):
    held = fit(core := space(limits), 128_000, uncapped=uncapped)
    assert (held.output_cap, held.tokens, stops(core)) == (cap, 1_000 + (cap or 128_000), [])


def test_a_spaces_budget_and_an_ancestors_limit_shorten_it_too():
    core = space({"tokens": 9_000}, space_budgets={"*": SpaceBudget("day", max_cost_micros=61_000)})
    core.open_task(task="t", name="child")
    assert fit(core, 128_000, "t/child").output_cap == 6_000


def test_room_that_is_only_held_is_waited_for_and_no_useful_reply_is_a_stop():
    first = fit(core := space({"tokens": 10_000}), 8_000)
    assert fit(core, 8_000).refusal.reason == fit(core, 8_000, uncapped=True).refusal.reason == common.REASON_HELD
    core.settle(task="t", hold=first.hold, tokens=8_800)
    assert fit(core, 8_000).refusal.reason == common.REASON_TOKEN_LIMIT
    assert fit(core, 200).hold


@pytest.mark.parametrize("written", [100, 2_500, 60_000])
def test_shadow_mode_predicts_what_enforcing_does(written):
    enforcing, watching = (space({"tokens": 3_400}, mode=mode) for mode in ("enforce", "shadow"))
    for core in (enforcing, watching):
        for _ in range(2):
            if (held := fit(core, 128_000, uncapped=True)).hold:
                output = min(written, held.output_cap or written)
                core.settle(task="t", hold=held.hold, input_tokens=1_000, output_tokens=output)
    assert (held.output_cap, held.shadow) == (0, True)
    assert [(reason, True) for reason, _ in stops(enforcing)] == stops(watching)
    assert len(stops(watching)) == (0 if written == 100 else 2)


def test_a_shadowed_limit_does_not_shrink_the_hold_under_an_enforced_one():
    held = fit(space({"tokens": 3_000, "cost_micros": 101_000}, shadow=frozenset({"token_limit"})), 128_000)
    assert (held.output_cap, held.tokens, held.shadow) == (10_000, 11_000, False)


def test_stored_context_is_held_for_and_outlives_a_restart():
    core = space({})
    core.settle(task="t", unheld=True, input_tokens=150_000, output_tokens=10, context="reply-1")
    for recovered in (core.replayed(), core.restored()):
        core.space = recovered
        assert core.reserve(task="t", input_tokens=5, continues="reply-1").tokens == 150_047
        assert core.reserve(task="t", input_tokens=5, continues="another").tokens == 5


def test_cached_tokens_are_left_out_only_of_limits_that_say_so():
    core = space({}, profiles={"lenient": Profile(count_cached_tokens=False)})
    core.open_task(name="own", profile="lenient")
    core.open_task(task="t", name="child", profile="lenient")
    used = {"model": "m", "input_tokens": 9_000, "cached_tokens": 8_000, "output_tokens": 10}
    assert [core.charge(task=task, **used).tokens for task in ("own", "t", "t/child")] == [1_010, 9_010, 9_010]


def test_waiting_for_a_person_takes_none_of_the_time():
    core = space({"time": 10})
    core.open_task(task="t", name="child")
    core.advance(4)
    core.heartbeat(task="t/child", awaits_person=True)
    core.advance(1_000)
    core.space = core.restored()
    assert core.get_task(task="t").status.remaining.time == 6
    core.reserve(task="t/child", tokens=1)
    core.advance(7)
    assert stops(core) == [(common.REASON_TIME_LIMIT, False)]
