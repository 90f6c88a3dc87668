import json
from functools import partial

import pytest

from outrider_core.rules.shared.outcomes import Invalid
from tests.core.rules.flows import Flow, reason

LINE = "stages: {A: [{target: a, next: B}], B: [{target: b, next: DONE}]}"
PARALLEL = "stages: {A: [{parallel: [a, b], next: DONE}]}"
EACH = """
workflows:
  default:
    start: A
    terminal: [DONE]
    limits: {steps: 1, items: 3000}
    stages:
      A: [{target: a, for_each: "ctx.payload['items']", into: out, max_parallel: 2, attempts: 1, next: DONE}]
"""


@pytest.fixture
def flow_of(tmp_path):
    return partial(Flow, tmp_path)


def test_a_stale_or_out_of_order_completion_is_refused_and_changes_nothing(flow_of):
    flow = flow_of(LINE)
    flow.start()
    (lapsed,) = flow.claim("a")
    flow.advance(30)
    flow.advance(1)
    (current,) = flow.claim("a")

    def changes_nothing(step):
        revision = flow.space.world.revision
        assert [flow.done(step, {"bad": 1}), flow.fail(step), flow.renew(step)] == ["stale_step"] * 3
        assert flow.space.world.revision == revision

    changes_nothing(lapsed)
    assert flow.done(current, {"a": 1}) is None
    changes_nothing(current)
    (queued,) = flow.space.world.tasks["doc"].steps.values()
    changes_nothing(queued)
    last = flow.do("b", {"b": 2})
    changes_nothing(last)
    assert (flow.where(), flow.payload()) == (("done", "DONE"), {"a": 1, "b": 2})


def test_a_completion_and_the_next_step_are_one_commit(flow_of):
    flow = flow_of(LINE)
    flow.start()
    flow.do("a", {"a": 1})
    flow.recover("replayed")
    assert [step.payload_json for step in flow.claim("b")] == ['{"a":1}']


@pytest.mark.parametrize(
    ("rule", "refused", "allowed"),
    [(", next: B", ["DONE"], ""), (", next: [B, DONE]", ["", "A"], "B"), ("", ["", "NOWHERE"], "B")],
)
def test_a_worker_chooses_only_what_the_rule_leaves_open(flow_of, rule, refused, allowed):
    flow = flow_of(f"stages: {{A: [{{target: a{rule}}}], B: [{{target: b, next: DONE}}]}}")
    flow.start()
    (step,) = flow.claim("a")
    assert {flow.done(step, {"x": 1}, stage) for stage in refused} == {"wrong_stage"}
    assert flow.done(step, stage=allowed) is None
    assert (flow.where(), flow.payload()) == (("running", "B"), {})


def test_a_result_that_is_no_object_or_too_large_leaves_the_attempt_open(flow_of):
    flow = flow_of(LINE + "\nlimits: {value_bytes: 100}")
    flow.start(text="x" * 60)
    (step,) = flow.claim("a")
    with pytest.raises(Invalid, match="JSON object"):
        flow.done(step, [1])
    assert flow.done(step, {"more": "x" * 60}) == "too_large"
    assert flow.done(step, {"text": "y" * 60}) is None


def test_a_decision_records_the_rules_tried_and_what_they_saw(flow_of):
    flow = flow_of("""
        stages:
          A: [{target: a, next: B}]
          B:
            - {id: big, condition: "ctx.payload['n'] > 5", goto: DONE}
            - {id: from_a, condition: "ctx.history[-1]['agent'] == 'a' and ctx.stage == 'B'", goto: DONE}
    """)
    flow.start(n=3)
    flow.do("a")
    details = json.loads(flow.notes("decision")[-1].details_json)
    assert (details["from_stage"], details["to_stage"]) == ("B", "DONE")
    assert [(tried["rule"], tried["matched"]) for tried in details["tried"]] == [("big", False), ("from_a", True)]
    assert details["tried"][0]["values"] == {"ctx.payload['n']": "3"}


@pytest.mark.parametrize(("payload", "why"), [({}, "condition_failed"), ({"ok": False}, "no_rule_matched")])
def test_a_task_that_cannot_be_routed_is_suspended_until_its_payload_is_mended(flow_of, payload, why):
    flow = flow_of("""stages: {A: [{condition: "ctx.payload['ok']", target: a, next: DONE}]}""")
    flow.start(**payload)
    assert flow.stopped_for() == [why]
    flow.decide(payload_json='{"ok": true}', guidance="Go gently.")
    assert flow.do("a").guidance == "Go gently."
    assert flow.where() == ("done", "DONE")


def test_a_rule_picks_a_cheaper_agent_when_the_budget_runs_low(flow_of):
    flow = flow_of("""
        stages:
          A: [{target: a, next: B}]
          B: [{condition: ctx.budget.remaining < 5000, target: cheap, next: DONE}, {target: dear, next: DONE}]
    """)
    for task, tokens in (("frugal", 15_000), ("lavish", 15_001)):
        flow.start(task)
        assert not reason(flow.charge(task=task, agent="a", tokens=tokens))
        flow.do("a")
    assert (flow.do("dear").task, flow.do("cheap").task) == ("frugal", "lavish")


@pytest.mark.parametrize(("limits", "why"), [("{visits: 2}", "visit_limit"), ("{steps: 2}", "step_limit")])
def test_a_loop_escalates_at_its_limit_and_a_resume_grants_as_much_again(flow_of, limits, why):
    stages = "{A: [{target: a, next: [A, DONE]}]}"
    flow = flow_of(f"workflows: {{default: {{start: A, terminal: [DONE], limits: {limits}, stages: {stages}}}}}")
    flow.start()
    for _ in range(2):
        flow.do("a", stage="A")
        flow.do("a", stage="A")
        assert (flow.stopped_for(), flow.claim("a")) == ([why], [])
        flow.decide()


def test_a_goto_loop_is_stopped_however_many_visits_are_allowed(flow_of):
    stages = """{A: [{condition: "ctx.payload.get('ok')", goto: DONE}, {goto: A}]}"""
    flow = flow_of(
        f"workflows: {{default: {{start: A, terminal: [DONE], limits: {{visits: 999999}}, stages: {stages}}}}}"
    )
    flow.start()
    assert flow.stopped_for() == ["visit_limit"]


def test_parallel_branches_that_write_one_key_conflict_and_run_again_on_resume(flow_of):
    flow = flow_of(PARALLEL)
    flow.start()
    flow.do("a", {"total": 1, "mine": 1})
    flow.do("b", {"total": 2})
    (found,) = flow.list_escalations().escalations
    assert (flow.stopped_for(), found.cause.key, flow.payload()) == (["merge_conflict"], "total", {})
    assert [quote.sender for quote in found.cause.evidence.excerpts] == ["a", "b"]
    flow.decide()
    flow.do("b", {"b": 2})
    flow.do("a", {"a": 1})
    assert (flow.where(), flow.payload()) == (("done", "DONE"), {"a": 1, "b": 2})


def test_results_too_large_together_suspend_the_task_and_blame_no_branch(flow_of):
    flow = flow_of(PARALLEL + "\nlimits: {value_bytes: 100}")
    flow.start()
    flow.do("a", {"a": "x" * 60})
    flow.do("b", {"b": "x" * 60})
    assert (flow.stopped_for(), flow.payload()) == (["too_large"], {})


@pytest.mark.parametrize("recovery", ["replayed", "restored"])
def test_for_each_keeps_to_its_cap_and_collects_in_order_through_recovery(flow_of, recovery):
    flow = flow_of(EACH)
    flow.start(items=list(range(7)))
    sizes = []
    while steps := flow.claim("a"):
        sizes.append(len(steps))
        for step in reversed(steps):
            assert flow.done(step, int(step.item_json) * 10) is None
            flow.recover(recovery)
    assert (sizes, flow.payload()["out"]) == ([2, 2, 2, 1], [0, 10, 20, 30, 40, 50, 60])


def test_resuming_a_for_each_repeats_only_the_branch_that_failed(flow_of):
    flow = flow_of(EACH)
    flow.start(items=[1, 2, 3])
    first, second = flow.claim("a")
    flow.fail(first)
    flow.done(second, "two")
    assert (flow.stopped_for(), flow.claim("a")) == (["step_failed"], [])
    flow.decide()
    for step in flow.claim("a"):
        flow.done(step, int(step.item_json))
    assert flow.payload()["out"] == [1, "two", 3]


def test_for_each_passes_over_an_empty_list_and_escalates_an_overlong_one(flow_of):
    flow = flow_of(EACH)
    flow.start("empty", items=[])
    flow.start("long", items=[0] * 3001)
    assert flow.payload("empty")["out"] == []
    (found,) = flow.list_escalations().escalations
    assert "3,001, over the limit of 3,000 set by the workflow's limits.items" in found.cause.message


def test_a_long_for_each_sends_its_payload_once_and_leaves_the_trace_readable(flow_of):
    flow = flow_of(EACH)
    flow.start(items=list(range(3000)))
    known, sent = [], 0
    while steps := flow.claim("a", most=1, known_payloads=known):
        known, sent = [steps[0].payload_key], sent + bool(steps[0].payload_json)
        flow.done(steps[0], int(steps[0].item_json))
    assert (sent, flow.payload()["out"]) == (1, list(range(3000)))
    assert len(flow.get_trace(task="doc").entries) < 10


def test_a_payload_changed_by_a_resolution_is_sent_again(flow_of):
    flow = flow_of(EACH)
    flow.start(items=[1], text="x" * 5000)
    (step,) = flow.claim("a")
    flow.fail(step)
    flow.decide(payload_json='{"hint": 1}')
    (again,) = flow.claim("a", known_payloads=[step.payload_key])
    assert json.loads(again.payload_json)["hint"] == 1


def test_a_retry_fences_the_steps_that_were_out_and_revives_a_finished_task(flow_of):
    flow = flow_of(LINE)
    flow.start()
    flow.do("a", {"a": 1})
    (overtaken,) = flow.claim("b")
    flow.retry_task(task="doc", from_stage="A")
    assert flow.done(overtaken) == "stale_step"
    assert flow.do("a").payload_json == '{"a":1}'
    flow.do("b")
    assert reason(flow.retry_task(task="doc")) == "task_ended"
    assert not reason(flow.retry_task(task="doc", from_stage="B"))
    assert flow.where() == ("running", "B")


def looks_up(flow, step, times=1):
    """The reason for which the last of some identical tool calls is refused, if it is."""
    fields = {"task": step.task, "agent": "a", "to": "read_schema"}
    for _ in range(times):
        verdict = flow.send(**fields, kind="KIND_TOOL_CALL", text="{}")
        flow.send(**fields, kind="KIND_TOOL_RESULT", text="id, name, total")
    return reason(verdict)


@pytest.mark.parametrize(
    "stages",
    [
        "{A: [{target: a, next: B}], B: [{target: a, next: C}], C: [{target: a, next: DONE}]}",
        """{A: [{target: a, for_each: "ctx.payload['items']", into: out, max_parallel: 1, next: DONE}]}""",
        """{A: [{condition: "ctx.payload['page'] < 3", target: a, next: A}, {goto: DONE}]}""",
    ],
    ids=["stages", "branches", "visits"],
)
def test_steps_that_each_begin_with_the_same_call_are_no_loop(flow_of, stages):
    flow = flow_of(f"stages: {stages}")
    flow.start(items=[7, 7, 7], page=0)
    for page in (1, 2, 3):
        (step,) = flow.claim("a")
        flow.recover("replayed")
        assert looks_up(flow, step) is None
        flow.done(step, {"page": page})
    assert flow.where() == ("done", "DONE")


@pytest.mark.parametrize("finished_first", [0, 6])
def test_branches_out_at_once_may_each_make_the_same_call_but_one_that_loops_is_stopped(flow_of, finished_first):
    flow = flow_of("""stages: {A: [{target: a, for_each: "ctx.payload['items']", into: out, next: DONE}]}""")
    flow.start(items=list(range(8)))
    steps = flow.claim("a")
    assert len(steps) == 8
    for number, step in enumerate(steps):
        assert looks_up(flow, step) is None
        if number < finished_first:
            flow.done(step, number)
    assert [looks_up(flow, steps[-1]) for _ in range(2)] == [None, "repeat"]


def test_each_attempt_may_repeat_the_calls_of_the_last_but_not_its_own(flow_of):
    flow = flow_of(LINE)
    flow.start()
    for _ in range(2):
        (step,) = flow.claim("a")
        assert looks_up(flow, step, times=2) is None
        flow.fail(step)
        flow.advance(5)
    assert looks_up(flow, *flow.claim("a"), times=3) == "repeat"


def test_a_stage_revisited_with_the_same_payload_is_no_progress(flow_of):
    flow = flow_of("stages: {A: [{target: a, next: [A, DONE]}]}")
    flow.start()
    for _ in range(5):
        (step,) = flow.claim("a")
        if looks_up(flow, step):
            break
        flow.done(step, stage="A")
    assert flow.stopped_for() == ["repeat"]
