"""Approvals, delays and joins."""

import pytest

from outrider_core.settings import DAY
from tests.core.rules.flows import Flow, reason

GATE = '{approval: "Ship it?", next: [SHIP, DONE]%s}'
SHIP = "SHIP: [{target: shipper, next: DONE}]"


def approval_of(flow):
    (approval,) = flow.list_escalations(approvals=True).escalations
    return approval


def test_an_approval_is_listed_apart_and_only_a_person_who_names_it_and_a_choice_decides_it(tmp_path):
    chain = "escalation: {chain: [{arbiter: judge, timeout: 1}], default: finish}"
    (flow := Flow(tmp_path, f"{chain}\nstages: {{NEW: [{GATE % ''}], {SHIP}}}")).start()
    id = approval_of(flow).id
    flow.advance(30 * DAY)
    assert (flow.stopped_for(), list(flow.list_escalations(agent="judge", approvals=True).escalations)) == ([], [])
    assert not flow.get_task(task="doc").status.stops
    for action in ("RESUME", "REROUTE", "FINISH", "CANCEL", "PASS_ON"):
        assert flow.decide(action, escalation=id, to="SHIP") == "approval"
    assert flow.decide("CHOOSE", to="SHIP") == "approval"
    assert flow.decide("CHOOSE", escalation=id, to="SHIP", agent="judge") == "not_assigned"
    assert flow.decide("CHOOSE", escalation=id, to="NEW") == "wrong_stage"
    assert flow.where() == ("suspended", "NEW")

    assert flow.decide("CHOOSE", task="", escalation=id, to="SHIP", guidance="Slowly.", decided_by="ops") is None
    assert flow.do("shipper").guidance == "Slowly."
    assert [note.text for note in flow.notes("chosen")] == ["SHIP was chosen by 'ops': Slowly."]


def test_the_second_of_two_people_cannot_approve_the_next_gate_and_learns_who_decided(tmp_path):
    gates = f'NEW: [{{approval: "Staging?", next: [STAGED, DONE]}}], STAGED: [{GATE % ""}], {SHIP}'
    (flow := Flow(tmp_path, f"stages: {{{gates}}}")).start()
    staging = approval_of(flow).id
    assert flow.decide("CHOOSE", escalation=staging, to="STAGED", decided_by="first") is None
    flow.recover("restored")
    for task in ("doc", ""):
        late = flow.resolve(task=task, escalation=staging, action="ACTION_CHOOSE", to="STAGED")
        assert "this decision was not applied: STAGED was chosen by 'first'" in late.refusal.message
    assert flow.where() == ("suspended", "STAGED")


def test_approvals_use_up_neither_resumes_nor_time(tmp_path):
    gates = ", ".join(f'G{n}: [{{approval: "Next?", next: G{n + 1}}}]' for n in range(6))
    workflow = f"{{limits: {{time: 60, steps: 1}}, stages: {{{gates}, G6: [{{target: shipper, next: DONE}}]}}}}"
    (flow := Flow(tmp_path, f"workflows: {{default: {workflow}}}")).start()
    for number in range(6):
        flow.advance(3600)
        assert approval_of(flow).resumes_left == 3
        assert flow.decide("CHOOSE", escalation=approval_of(flow).id, to=f"G{number + 1}") is None
    flow.do("shipper")
    assert flow.where() == ("done", "DONE")


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [(", deadline: 9d, default: SHIP", ("running", "SHIP")), (", deadline: 9d", ("cancelled", "NEW"))],
)
def test_a_deadline_picks_the_default_or_else_cancels(tmp_path, keys, outcome):
    (flow := Flow(tmp_path, f"stages: {{NEW: [{GATE % keys}], {SHIP}}}")).start()
    flow.advance(9 * DAY - 1)
    assert approval_of(flow).expires_in == pytest.approx(1)
    flow.advance(1)
    assert flow.where() == outcome


def test_a_delay_holds_no_worker_and_outlasts_a_restart_a_suspension_and_idle_task(tmp_path):
    (flow := Flow(tmp_path, f"stages: {{NEW: [{{delay: 10d, goto: SHIP}}], {SHIP}}}")).start()
    flow.advance(4 * DAY)
    flow.raise_limits(task="doc", to={"turns": 0})
    assert not flow.send(task="doc", agent="coder", to="qa", text="Hello.").allowed
    assert flow.decide() is None
    flow.recover("replayed")
    flow.advance(6 * DAY - 1)
    assert (flow.claim("shipper"), flow.get_task(task="doc").status.delay_ends_in) == ([], pytest.approx(1))
    flow.advance(1)
    assert len(flow.claim("shipper")) == 1


def test_a_delay_does_not_move_a_task_that_was_cancelled(tmp_path):
    (flow := Flow(tmp_path, f"stages: {{NEW: [{{delay: 5, goto: SHIP}}], {SHIP}}}")).start()
    flow.cancel_task(task="doc")
    flow.advance(10)
    assert flow.where() == ("cancelled", "NEW")


def racing(tmp_path, join):
    rule = f"{{parallel: [a, b, c], join: {join}, attempts: 1, next: SHIP}}"
    (flow := Flow(tmp_path, f"stages: {{NEW: [{rule}], {SHIP}}}")).start()
    return flow, *(flow.claim(agent)[0] for agent in "abc")


def test_the_first_branch_wins_and_the_others_are_fenced_with_their_holds_settled(tmp_path):
    flow, a, b, _ = racing(tmp_path, "first")
    hold = flow.reserve(task="doc", agent="b", tokens=500).hold
    token = flow.acquire_lock(task="doc", agent="b", key="draft").token
    flow.open_task(task="doc", agent="c", name="helper")
    flow.reserve(task="doc/helper", agent="reader", tokens=70)
    flow.reserve(task="doc", agent="bystander", tokens=9)
    assert flow.done(a, {"answer": "a"}) is None

    assert (flow.where(), flow.payload()) == (("running", "SHIP"), {"answer": "a"})
    assert flow.done(b, {"answer": "b"}) == "stale_step"
    assert reason(flow.put(task="doc", key="draft", json="1", fences=[{"key": "draft", "token": token}])) == "lock_lost"
    assert flow.where("doc/helper")[0] == "cancelled"
    status = flow.get_task(task="doc").status
    assert (status.held.tokens, status.unconfirmed_tokens) == (9, 570)
    flow.settle(task="doc", hold=hold, tokens=120)
    assert flow.get_task(task="doc").status.spent.tokens == 190


def test_a_count_spares_failures_while_enough_branches_are_left(tmp_path):
    flow, a, b, c = racing(tmp_path, 2)
    flow.fail(a)
    flow.done(b, {"b": 1})
    assert flow.where() == ("running", "NEW")
    flow.fail(c)
    assert flow.stopped_for() == ["step_failed"]
    flow.decide()
    flow.do("a", {"a": 1})
    assert (flow.where(), flow.payload(), flow.claim("c")) == (("running", "SHIP"), {"a": 1, "b": 1}, [])
