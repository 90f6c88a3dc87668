import pytest

from tests.core.rules.flows import Flow


@pytest.fixture
def flow_with(tmp_path):
    def build(options, tasks=("doc",)):
        flow = Flow(tmp_path, f"stages: {{A: [{{target: a, next: B, {options}}}], B: [{{target: b, next: DONE}}]}}")
        for task in tasks:
            flow.start(task)
        return flow

    return build


def documents(count):
    return [f"doc-{number}" for number in range(count)]


def test_attempts_back_off_then_the_fallback_gets_its_own_then_the_task_escalates(flow_with):
    flow = flow_with("backoff: 2s, fallback: [spare]")
    for agent in ("a", "spare"):
        for attempt, pause in ((1, 2), (2, 4), (3, 0)):
            (step,) = flow.claim(agent)
            assert step.attempt == attempt
            flow.fail(step)
            if pause:
                flow.advance(pause - 0.5)
                assert flow.claim(agent) == []
                flow.advance(0.5)
    assert flow.stopped_for() == ["step_failed"]
    flow.decide()
    assert flow.do("a").attempt == 1


def test_a_failed_step_can_be_rerouted_past(flow_with):
    flow = flow_with("attempts: 1")
    flow.fail(*flow.claim("a"))
    assert flow.decide("REROUTE", to="NOWHERE") == "not_found"
    flow.decide("REROUTE", to="B")
    flow.do("b")
    assert (flow.where(), flow.claim("a")) == (("done", "DONE"), [])


def test_renewal_keeps_a_lease_but_not_past_the_timeout(flow_with):
    flow = flow_with("lease: 10s, timeout: 25s, attempts: 1")
    (step,) = flow.claim("a")
    for _ in range(3):
        flow.advance(8)
        assert flow.renew(step) is None
    flow.advance(1)
    assert flow.renew(step) == "stale_step"
    assert "timeout of 25 s" in flow.notes("attempt_failed")[0].text


def test_a_step_that_nobody_claims_takes_its_fallback_and_then_escalates(flow_with):
    flow = flow_with("fallback: [spare]")
    flow.advance(599)
    assert flow.notes("fallback") == []
    flow.advance(1)
    assert "queue_timeout of 600 s" in flow.notes("fallback")[0].text
    flow.advance(600)
    assert flow.stopped_for() == ["step_failed"]


def test_a_step_handed_back_costs_no_attempt(flow_with):
    flow = flow_with("attempts: 1")
    flow.fail(*flow.claim("a"), hand_back=True)
    assert flow.do("a").attempt == 1


def test_an_agent_that_keeps_failing_gives_way_to_its_fallback_for_the_cooldown(flow_with):
    flow = flow_with("fallback: [spare]", documents(7))
    for step in flow.claim("a", most=5):
        flow.fail(step)
    flow.advance(1)
    flow.start("during")
    assert (len(flow.claim("a")), len(flow.claim("spare"))) == (0, 8)

    flow.advance(29.5)
    flow.start("bad")
    flow.fail(*flow.claim("a"))
    flow.start("good")
    assert flow.do("a").task == "good"


def test_one_bad_document_opens_no_breaker(flow_with):
    flow = flow_with("attempts: 20, fallback: [spare]")
    for _ in range(10):
        flow.fail(*flow.claim("a"))
        flow.advance(60)
    assert flow.notes("breaker_opened") == flow.claim("spare") == []


@pytest.mark.parametrize("busy_for", [0, 50])
def test_one_bad_replica_opens_no_breaker_and_uses_one_attempt(flow_with, busy_for):
    flow = flow_with("attempts: 2, lease: 3m, fallback: [spare]", documents(11))
    flow.claim("a", "good", most=1)
    flow.advance(busy_for)
    for step in flow.claim("a", "bad"):
        flow.fail(step)
    flow.advance(1)
    assert flow.claim("a", "bad") == flow.claim("spare") == []
    assert [step.attempt for step in flow.claim("a", "good")] == [2] * 10


def test_a_replica_that_dies_with_its_hands_full_opens_no_breaker_while_another_lives(flow_with):
    flow = flow_with("lease: 5s, fallback: [spare]", documents(10))
    flow.claim("a", "doomed")
    flow.claim("a", "good")
    flow.advance(5)
    flow.advance(1)
    assert len(flow.claim("a", "good")) == 10


def test_a_step_kept_for_a_replica_that_has_gone_does_not_time_out_in_the_queue(flow_with):
    flow = flow_with("queue_timeout: 4s")
    (step,) = flow.claim("a", "left")
    flow.claim("a", "gone")
    flow.fail(step)
    flow.advance(1)
    assert flow.claim("a", "left") == []
    flow.advance(2)
    assert [step.attempt for step in flow.claim("a", "left")] == [2]
