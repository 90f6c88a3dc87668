"""A short simulation on fixed seeds, and proof that it notices faults. `make soak` runs it for long."""

import pytest

from outrider_core.engine import receipts
from outrider_core.rules.budgets import limits
from outrider_core.state import snapshot
from tests.simulation.simulator import Disagreement, Simulator
from tests.simulation.workload import WEIGHTS

SEEDS = range(8)


def simulate():
    return [Simulator(seed).run() for seed in SEEDS]


def test_the_core_agrees_with_the_model_on_every_kind_of_call():
    outcomes = {outcome for simulator in simulate() for outcome in simulator.outcomes}

    assert {name for name, reason in outcomes if reason == 0} == WEIGHTS.keys()
    assert {how for name, how in outcomes if name == "retry"} == {"same reply", "superseded", "judged afresh"}
    assert {how for name, how in outcomes if name == "restart"} == {"from the start", "from a checkpoint"}
    assert {"acquire_lock", "receive", "watch", "claim_steps"} <= {call for name, call in outcomes if name == "woken"}


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(906427805, id="a watcher sees a finished task's key expire, across a restart"),
        pytest.param(906427806, id="a join on resuming does not count an old success against the breaker"),
    ],
)
def test_it_agrees_in_rare_cases(seed):
    assert Simulator(seed).run().operations >= 1_000


def test_a_seed_always_gives_the_same_run():
    assert Simulator(7).run().log == Simulator(7).run().log


@pytest.mark.parametrize(
    "is_planted_in", [lambda wanted: wanted[2], lambda wanted: not any(wanted[2:])], ids=["send", "reserve"]
)
def test_it_catches_a_refused_call_that_is_charged(monkeypatch, is_planted_in):
    def charge_anyway(call, task, wanted, shadowed, shortfall=limits.shortfall):
        if (refuse := shortfall(call, task, wanted, shadowed)) and is_planted_in(wanted):
            limits.spend(call, task, call.agent, "", wanted)
        return refuse

    monkeypatch.setattr(limits, "shortfall", charge_anyway)
    with pytest.raises(Disagreement, match=r"(?s)seed \d+, operation \d+: .*Repeat: .* --seed \d+"):
        simulate()


def test_it_catches_a_reply_that_is_not_kept_for_a_retry(monkeypatch):
    monkeypatch.setattr(receipts, "keep", lambda *_: None)
    with pytest.raises(Disagreement, match="a retry of"):
        simulate()


def test_it_catches_a_checkpoint_that_forgets_locks(monkeypatch):
    monkeypatch.setattr(snapshot, "_capture_scope", lambda scope, captured: captured.append(scope.board.capture()))
    with pytest.raises(Disagreement, match=r"(a checkpoint|replay) changed"):
        simulate()
