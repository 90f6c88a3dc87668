"""A failed step is tried again on any replica, then by each fallback agent. After that its task is suspended."""

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider_core.routing.table import Rule
from outrider_core.rules.shared import Call, results, trace
from outrider_core.rules.tasks import suspension
from outrider_core.rules.workflows import branches, breakers, replicas, runs
from outrider_core.state.events import Step
from outrider_core.state.world import Task

MAX_BACKOFF_SECONDS = 60.0


def expire(call: Call, task_id: str, step_id: int) -> None:
    task = call.world.tasks[task_id]
    step = task.steps[step_id]
    rule = results.rule_of(call, results.run_of(task))
    if step.state == "backoff" or (step.state == "queued" and call.label_pause(task)):
        runs.enqueue(call, task, step, rule)
    elif step.state == "queued":
        _give_up(call, task, step, rule, f"no worker claimed it within the queue_timeout of {rule.queue_timeout:g} s")
    elif step.due >= step.run_due:
        attempt_failed(call, task, step, rule, f"it ran past the timeout of {rule.timeout:g} s")
    else:
        call.world.workers.by_agent.get(step.agent, {}).pop(step.handle, None)
        attempt_failed(call, task, step, rule, f"its lease of {rule.lease:g} s expired without being renewed")


def attempt_failed(call: Call, task: Task, step: Step, rule: Rule, why: str) -> None:
    text = f"attempt {step.attempt} of {rule.attempts} failed: {why}"
    trace.note(call, task, "attempt_failed", text, step.agent, step=step.id, attempt=step.attempt)
    step = replace(step, failed_on=(*step.failed_on[-replicas.MOST_REMEMBERED :], step.handle))
    breakers.count_failure(call, task, step)
    if step.attempt >= rule.attempts:
        _give_up(call, task, step, rule, text)
    elif task.record.state != "running":
        runs.enqueue(call, task, step, rule)
    else:
        delay = min(rule.backoff * 2 ** min(step.attempt - 1, 30), max(MAX_BACKOFF_SECONDS, rule.backoff))
        call.emit(replace(step, state="backoff", due=call.world.clock_of(step.agent) + delay, run_due=0.0))


def _give_up(call: Call, task: Task, step: Step, rule: Rule, why: str) -> None:
    if step.fallbacks_used < len(rule.fallback):
        runs.enqueue(call, task, runs.fall_back(call, task, step, rule, why), rule)
        return
    call.emit(replace(step, state="failed", due=0.0, run_due=0.0))
    if rule.quorum and branches.can_spare_its_failures(task, rule):
        trace.note(call, task, "branch_failed", f"{step.agent} failed, and other branches go on: {why}", step.agent)
        branches.let_one_more_out(call, task, rule)
        return
    message = (
        f"{step.agent} could not do its step at stage {results.run_of(task).stage}, and no fallback is left: {why}"
    )
    cause = common.Refusal(reason=common.REASON_STEP_FAILED, message=message)
    cause.evidence.agents.append(step.agent)
    suspension.stop(call, task, cause)
