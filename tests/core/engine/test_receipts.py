from functools import partial

import pytest

from outrider_core.engine.receipts import Superseded
from outrider_core.rules.shared.outcomes import Invalid, reason_name
from outrider_core.settings import Price, Profile, Settings, SpaceBudget
from tests.core.harness import Harness

WRITE = {"key": "k", "json": "1", "overwrite": True}


@pytest.fixture
def core():
    return Harness()


def test_a_lane_repeats_its_last_reply_and_never_runs_an_older_request(core):
    first = core.put(**WRITE, serial={"lane": "a", "number": 1})
    assert core.put(**WRITE, serial={"lane": "a", "number": 1}) == first
    second = core.put(**WRITE, serial={"lane": "a", "number": 2})
    with pytest.raises(Superseded):
        core.put(**WRITE, serial={"lane": "a", "number": 1})
    assert core.get(key="k").entry.version == second.version > first.version
    assert len(core.space.world.receipts) == 1


def test_a_request_id_repeats_its_reply_until_the_window_ends(core):
    first = core.put(**WRITE, request_id="r")
    core.advance(core.settings.limits.retry_window - 1)
    assert core.put(**WRITE, request_id="r", handle="a new process") == first
    core.advance(1)
    assert core.put(**WRITE, request_id="r").version > first.version


def test_a_request_id_with_other_content_is_an_error(core):
    core.put(**WRITE, request_id="r")
    with pytest.raises(Invalid, match="'r' was already used"):
        core.put(key="k", json="2", overwrite=True, request_id="r")
    with pytest.raises(Invalid, match="'r' was already used"):
        core.delete(key="k", overwrite=True, request_id="r")
    assert core.get(key="k").entry.json == "1"


def test_a_repeat_under_a_new_lease_is_the_same_request(core):
    def write_under_a_lease():
        fence = {"key": "k", "token": core.acquire_lock(key="k", ttl_seconds=1).token}
        return core.put(**WRITE, request_id="r", fences=[fence])

    first = write_under_a_lease()
    core.advance(1)
    assert write_under_a_lease() == first


def test_agents_do_not_share_request_ids(core):
    first = core.put(**WRITE, agent="a", request_id="bc")
    assert core.put(**WRITE, agent="ab", request_id="c").version > first.version
    assert core.put(**WRITE, agent="b", request_id="bc").version > first.version


def test_a_refusal_that_changed_nothing_is_judged_afresh(core):
    core.put(key="k", json="0")
    assert core.put(key="k", json="1", request_id="r").HasField("refusal")
    core.delete(key="k", overwrite=True)
    assert core.put(key="k", json="1", request_id="r").version


def reason(response):
    return reason_name(response.refusal.reason)


@pytest.mark.parametrize("operation", ["reserve", "charge"])
@pytest.mark.parametrize(("counter", "refusal"), [("tokens", "token_limit"), ("cost_micros", "cost_limit")])
def test_spending_refused_by_a_limit_goes_through_once_after_the_limit_is_raised(operation, counter, refusal):
    core = Harness(Settings(prices={"m": Price(input=1, output=1)}))
    core.open_task(name="t", limits={counter: 10})
    spend = partial(getattr(core, operation), task="t", tokens=50, model="m", request_id="r")
    assert reason(spend()) == refusal
    core.raise_limits(task="t", add={counter: 100})
    first = spend()
    assert first.tokens == 50
    assert spend() == first


def test_a_lane_repeats_even_a_refusal_whose_cause_has_passed(core):
    core.open_task(name="t", limits={"tokens": 10})
    reserve = partial(core.reserve, task="t", tokens=50, request_id="r")
    first = reserve(serial={"lane": "a", "number": 1})
    core.raise_limits(task="t", add={"tokens": 100})
    assert reserve(serial={"lane": "a", "number": 1}) == first
    assert reserve(serial={"lane": "a", "number": 2}).hold


RESERVE = ("reserve", {"task": "t", "tokens": 50, "model": "m"})
SEND = ("send", {"task": "t", "agent": "a", "to": "b", "text": "The parser is ready.", "tokens": 50})


@pytest.mark.parametrize(
    ("call", "settings", "refusal"),
    [
        (RESERVE, Settings(space_budgets={"*": SpaceBudget(per="day", max_tokens=10)}), "space_budget"),
        (RESERVE, Settings(space_budgets={"*": SpaceBudget(per="day", max_cost_micros=10)}), "unpriced_model"),
        (SEND, Settings(space_budgets={"*": SpaceBudget(per="day", max_tokens=10)}), "space_budget"),
        (SEND, Settings(agents=("a",)), "unknown_recipient"),
        (SEND, Settings(talk=(("b", "a"),)), "talk"),
        (SEND, Settings(profiles={"default": Profile(max_sends_per_minute=0)}), "rate_limit"),
        (
            ("open_task", {"task": "t", "name": "c"}),
            Settings(profiles={"default": Profile(max_depth=0)}),
            "depth_limit",
        ),
    ],
)
def test_a_refusal_that_was_only_counted_is_judged_afresh(call, settings, refusal):
    core = Harness(settings)
    core.open_task(name="t")
    repeat = partial(getattr(core, call[0]), **call[1], request_id="r")
    assert reason(repeat()) == refusal
    core.space.configure(Settings(mode="shadow"))
    assert not repeat().HasField("refusal")


@pytest.mark.parametrize(("turns", "refusal"), [(1, "turn_limit"), (100, "repeat")])
def test_a_refusal_that_suspended_the_task_is_repeated_until_the_task_is_resumed(core, turns, refusal):
    core.open_task(name="t", limits={"turns": turns})
    for number in range(20):
        send = partial(core.send, **SEND[1], request_id=str(number))
        if not (stop := send()).allowed:
            break
    assert reason(stop) == refusal
    assert send() == stop
    core.resolve(task="t", action="ACTION_RESUME", add={"turns": 5})
    sent = send()
    assert sent.allowed
    assert not sent.HasField("refusal")
    assert send() == sent
