"""The default limits on configs, conditions, runs, steps and idle tasks.

The other sides of these edges are in tests/server/config/test_files.py (a config too large or too deep),
tests/core/routing/test_conditions.py (a condition too long or too deep) and tests/core/rules/workflows/test_failures.py
(three attempts, and ten minutes in the queue).
"""

import json

import pytest

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as tasks
from outrider_core.settings import DAY, MIB
from tests.core.harness import Harness
from tests.core.rules.flows import Flow
from tests.limits.plain import PlainCaller, accepted, limit_of


def take_steps(call, stages):
    for stage in stages:
        (step,) = call.claim_steps(agent="worker").steps
        accepted(call.complete_step(task=step.task, step=step.id, token=step.token, stage=stage))


def cause(call):
    (escalation,) = call.list_escalations().escalations
    return escalation.cause


def test_a_config_of_4_mib_is_served(serve):
    setting = "profiles: {default: {max_turns: 77}}\n"
    sidecar = serve((("#" * 1023 + "\n") * 4096)[len(setting) :] + setting, store="memory")
    with PlainCaller(sidecar.address) as call:
        call.open_task(name="t")
        assert call.get_task(task="t").status.limits.turns == 77


def test_the_longest_and_deepest_conditions_run_and_endless_work_is_cut_short(call):
    call.start_workflow(workflow="conditions", id="small", payload_json=json.dumps({"n": [1] * 100}))
    call.start_workflow(workflow="conditions", id="large", payload_json=json.dumps({"n": [1] * (MIB // 2)}))

    assert call.get_task(task="small").status.state == tasks.TASK_STATE_DONE
    assert cause(call).reason == common.REASON_CONDITION_FAILED
    assert "work limit" in cause(call).message


@pytest.mark.parametrize(
    ("workflow", "stages", "reason", "limit"),
    [
        ("long", ["B"] * (3 + 98), common.REASON_STEP_LIMIT, ("the workflow's limits.steps", 100, 101)),
        ("round", ["A"] * 4, common.REASON_VISIT_LIMIT, ("the workflow's limits.visits", 5, 6)),
    ],
    ids=["a for_each of three counts once", "visits"],
)
def test_a_run_may_take_100_steps_and_visit_a_stage_5_times(call, workflow, stages, reason, limit):
    call.start_workflow(workflow=workflow, id="within")
    take_steps(call, [*stages, "DONE"])
    call.start_workflow(workflow=workflow, id="over")
    take_steps(call, [*stages, stages[-1]])

    assert call.get_task(task="within").status.state == tasks.TASK_STATE_DONE
    assert (cause(call).reason, limit_of(cause(call))) == (reason, limit)


def test_an_attempt_may_run_for_5_minutes(tmp_path):
    flow = Flow(tmp_path, "stages: {A: [{target: a, next: DONE}]}")
    flow.start()
    (step,) = flow.claim("a")
    for _ in range(299):
        flow.advance(1)
        assert flow.renew(step) is None
    flow.advance(1)
    assert flow.renew(step) == "stale_step"
    assert "timeout of 300 s" in flow.notes("attempt_failed")[0].text


def test_a_task_may_be_idle_for_7_days():
    core = Harness()
    core.open_task(name="t")
    core.advance(7 * DAY - 1)
    assert core.get_task(task="t").status.state == tasks.TASK_STATE_RUNNING
    core.advance(1)
    status = core.get_task(task="t").status
    assert status.state == tasks.TASK_STATE_CANCELLED
    assert status.note == "expired after 604800 s without activity (limits.idle_task)"
