"""Whatever is decided, a branch that has finished keeps its result."""

import json

import pytest

from outrider_core.rules.shared import Invalid
from tests.core.rules.flows import Flow

AFTER = "AFTER: [{target: writer, next: DONE}]"
CHAIN = "escalation: {chain: [{timeout: 60}], default: finish}"
EACH = """{target: reader, for_each: "ctx.payload['items']", into: read, attempts: 1, max_parallel: 20, next: AFTER}"""


@pytest.fixture
def two_of_three(tmp_path):
    flow = Flow(tmp_path, f"{CHAIN}\nstages: {{NEW: [{{parallel: [a, b, c], attempts: 1, next: AFTER}}], {AFTER}}}")
    flow.start()
    flow.do("a", {"a": 1})
    flow.do("b", {"b": 2})
    flow.fail(*flow.claim("c"))
    return flow


@pytest.fixture
def nineteen_of_twenty(tmp_path):
    (flow := Flow(tmp_path, f"{CHAIN}\nstages: {{NEW: [{EACH}], {AFTER}}}")).start(items=list(range(20)))
    for step in flow.claim("reader"):
        flow.fail(step) if step.item_json == "7" else flow.done(step, int(step.item_json) * 10)
    return flow


WAYS_OUT = {
    "finish": lambda flow: flow.decide("FINISH"),
    "reroute": lambda flow: flow.decide("REROUTE", to="AFTER"),
    "the default": lambda flow: flow.advance(60),
    "finish_task": lambda flow: flow.finish_task(task="doc"),
    "retry": lambda flow: flow.retry_task(task="doc", from_stage="AFTER"),
    "cancel and retry": lambda flow: (flow.decide("CANCEL"), flow.retry_task(task="doc", from_stage="AFTER")),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_leaving_a_stage_keeps_finished_branches_and_items(two_of_three, nineteen_of_twenty, way):
    for flow in (two_of_three, nineteen_of_twenty):
        WAYS_OUT[way](flow)
    assert two_of_three.payload() == {"a": 1, "b": 2}
    assert nineteen_of_twenty.payload()["read"] == [None if item == 7 else item * 10 for item in range(20)]


def test_a_persons_payload_goes_over_the_results(two_of_three):
    two_of_three.decide("FINISH", payload_json='{"b": 9, "c": 3}')
    assert two_of_three.payload() == {"a": 1, "b": 9, "c": 3}


def test_a_conflict_runs_only_its_own_branches_again(tmp_path):
    (flow := Flow(tmp_path, "stages: {NEW: [{parallel: [a, b, c], next: DONE}]}")).start()
    for agent, key in zip("abc", "xyy", strict=True):
        flow.do(agent, {key: agent})
    assert (flow.stopped_for(), flow.decide(), flow.claim("a")) == (["merge_conflict"], None, [])
    flow.do("b", {"y": "b"})
    flow.do("c", {"z": "c"})
    assert flow.payload() == {"x": "a", "y": "b", "z": "c"}


def test_results_that_overfill_the_payload_are_kept_as_far_as_they_fit(tmp_path):
    (flow := Flow(tmp_path, f"limits: {{value_bytes: 4kB}}\nstages: {{NEW: [{EACH}], {AFTER}}}")).start(items=[0, 1, 2])
    for step in flow.claim("reader"):
        flow.done(step, "x" * 1400)
    assert (flow.stopped_for(), flow.decide("FINISH")) == (["too_large"], None)
    assert [bool(result) for result in flow.payload()["read"]] == [True, True, False]
    assert "no room for 1 more" in flow.notes("kept")[0].text


TENS = [item * 10 for item in range(20)]


@pytest.mark.parametrize(
    ("decision", "run_again", "read"),
    [
        ({"mends": [{"index": 7, "item_json": "70"}]}, ["70"], [*TENS[:7], 700, *TENS[8:]]),
        ({"mends": [{"index": 7}]}, [], [*TENS[:7], None, *TENS[8:]]),
        ({"payload_json": json.dumps({"items": [*range(7), 70, *range(8, 20)]})}, ["70"], [*TENS[:7], 700, *TENS[8:]]),
        ({"payload_json": json.dumps({"items": [*range(7), *range(8, 20)]})}, [], [*TENS[:7], *TENS[8:]]),
        ({"payload_json": '{"items": [3, 99, 3]}'}, ["99", "3"], [30, 990, 30]),
        ({"payload_json": '{"items": []}'}, [], []),
        ({"payload_json": '{"other": 1}'}, ["7"], TENS),
    ],
    ids=["mend", "skip", "mend the list", "shorten the list", "another list", "no items", "another key"],
)
def test_one_item_can_be_mended_or_skipped_and_the_rest_are_kept(nineteen_of_twenty, decision, run_again, read):
    flow = nineteen_of_twenty
    (failed,) = flow.list_escalations().escalations[0].failed_branches
    assert (failed.index, failed.item_json, flow.decide(**decision)) == (7, "7", None)
    flow.recover("replayed")
    steps = flow.claim("reader")
    for step in steps:
        flow.done(step, int(step.item_json) * 10)
    assert ([step.item_json for step in steps], flow.payload()["read"]) == (run_again, read)
    assert flow.where() == ("running", "AFTER")


def test_a_mend_that_cannot_be_made_changes_nothing(nineteen_of_twenty, two_of_three):
    flow = nineteen_of_twenty
    assert [flow.decide(mends=[{"index": 7}, {"index": index}]) for index in (3, 20)] == ["not_found"] * 2
    assert flow.decide(payload_json='{"items": 5}') == "condition_failed"
    with pytest.raises(Invalid, match="not valid JSON"):
        flow.decide(mends=[{"index": 7, "item_json": "{"}])
    with pytest.raises(Invalid, match="no item to mend"):
        two_of_three.decide(mends=[{"index": 2, "item_json": "1"}])
    assert flow.list_escalations().escalations[0].resumes_left == 3
    assert (two_of_three.decide(mends=[{"index": 2}]), two_of_three.payload()) == (None, {"a": 1, "b": 2})
