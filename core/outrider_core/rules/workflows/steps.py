"""Workers: claiming steps under fenced leases, and completing them."""

from collections.abc import Mapping
from itertools import islice

import msgspec
from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import workflows_pb2 as pb
from outrider_core.routing.table import Rule
from outrider_core.rules.shared import Call, Park, Refuse, inputs, progress, quoted, results, trace
from outrider_core.rules.shared.paging import page
from outrider_core.rules.tasks import watchdog
from outrider_core.rules.workflows import branches, breakers, failures, replicas, runs
from outrider_core.state.events import Run, Step, Visit
from outrider_core.state.world import Task

# Below this many bytes, sending a payload with each branch costs less than remembering it.
_WORTH_SHARING = 4096


def claim_steps(call: Call, request: pb.ClaimStepsRequest, response: pb.ClaimStepsResponse) -> None:
    world, agent = call.world, call.require_agent()
    world.workers.see(agent, call.handle, world.now)
    call.require_unpaused()
    queue: Mapping[int, Step] = world.queues.get(agent) or {}
    most = min(request.max_steps or 1, call.limits.batch_operations)
    offered = (step for step in queue.values() if not (step.failed_on and replicas.is_for_another(call, step)))
    known = set(request.known_payloads)
    if world.label_pauses:
        offered = (step for step in offered if not call.label_pause(world.tasks[step.task]))
    steps, _ = page((step, _size(world.tasks[step.task], step, known)) for step in islice(offered, most))
    if not steps and call.may_wait:
        raise Park(("steps", agent), exhausted=not queue)
    for step in steps:
        _lease(call, world.tasks[step.task], step, known, response.steps.add())


def _payload_key(task: Task, step: Step) -> str:
    """A key under which workers cache a large payload. Sending it with each of its items would be quadratic."""
    if not step.item or len(results.run_of(task).payload) < _WORTH_SHARING:
        return ""
    # Only a resume can change the payload meanwhile. The time keeps keys apart if a new store reuses the step ids.
    return f"{task.record.opened_at}.{next(iter(task.steps))}.{task.record.resumes}"


def _size(task: Task, step: Step, known: set[str]) -> int:
    run, key = results.run_of(task), _payload_key(task, step)
    return step.weight() + len(run.guidance) + (0 if key and key in known else len(run.payload))


def _lease(call: Call, task: Task, step: Step, known: set[str], out: pb.Step) -> None:
    run, now = results.run_of(task), call.world.now
    rule = results.rule_of(call, run)
    step = replace(
        step,
        state="leased",
        attempt=step.attempt + 1,
        token=call.next_number(),
        handle=call.handle,
        due=now + min(rule.lease, rule.timeout),
        run_due=now + rule.timeout,
    )
    call.emit(step)
    replicas.note_lease(call, step)
    watchdog.note_activity(call, task)
    progress.note_step(call, task, run, step)
    out.task, out.id, out.token, out.attempt = task.id, step.id, step.token, step.attempt
    out.stage, out.guidance, out.lease_seconds = run.stage, run.guidance, min(rule.lease, rule.timeout)
    out.next.extend(rule.next)
    out.payload_key = key = _payload_key(task, step)
    if not (key and key in known):
        out.payload_json = run.payload.decode()
    out.item_json = step.item.decode()


def _leased(call: Call, step_id: int, token: int) -> tuple[Task, Step, Rule]:
    task = call.task()
    step = task.steps.get(step_id)
    if step is None or step.state != "leased" or step.token != token or call.agent not in ("", step.agent):
        message = f"this attempt no longer holds step {step_id} of task {quoted(task.id)}, so nothing was changed"
        raise Refuse(common.REASON_STALE_STEP, message)
    call.world.workers.see(step.agent, step.handle, call.world.now)
    return task, step, results.rule_of(call, results.run_of(task))


def renew_step(call: Call, request: pb.RenewStepRequest, response: pb.RenewStepResponse) -> None:
    _, step, rule = _leased(call, request.step, request.token)
    step = replace(step, due=min(call.world.clock_of(step.agent) + rule.lease, step.run_due))
    call.emit(step)
    replicas.note_lease(call, step)


def fail_step(call: Call, request: pb.FailStepRequest, response: pb.FailStepResponse) -> None:
    task, step, rule = _leased(call, request.step, request.token)
    if request.hand_back:
        runs.enqueue(call, task, replace(step, attempt=step.attempt - 1), rule)
    else:
        failures.attempt_failed(call, task, step, rule, request.error[: trace.TEXT_LENGTH] or "no cause given")


def complete_step(call: Call, request: pb.CompleteStepRequest, response: pb.CompleteStepResponse) -> None:
    task, step, rule = _leased(call, request.step, request.token)
    run = results.run_of(task)
    stage = _next_stage(call, run, rule, request.stage)
    if rule.has_branches:
        _complete_branch(call, task, step, rule, request.result_json)
        return
    payload = msgspec.json.decode(run.payload) | inputs.json_object(call, "the result", request.result_json)
    encoded = inputs.value(call, "the payload with this result", msgspec.json.encode(payload))
    breakers.count_success(call, step.agent)
    branches.note_done(call, task, step, stage, f"finished, on to {stage}")
    visit = Visit(run.stage, step.agent, rule.id, stage, step.attempt)
    runs.route(call, task, runs.arrive(replace(run, payload=encoded), stage, visit), payload)


def _complete_branch(call: Call, task: Task, step: Step, rule: Rule, result_json: str) -> None:
    if rule.for_each is None:
        result = msgspec.json.encode(inputs.json_object(call, "the result", result_json))
    else:
        result = inputs.json(call, "the result", result_json or "null")
    branches.complete(call, task, replace(step, state="done", result=result, due=0.0, run_due=0.0), rule)


def _next_stage(call: Call, run: Run, rule: Rule, named: str) -> str:
    if len(rule.next) == 1 and named in ("", rule.next[0]):
        return rule.next[0]
    allowed = " or ".join(rule.next) or "any known stage"
    if not named:
        raise Refuse(common.REASON_WRONG_STAGE, f"rule {rule.id} leaves the next stage to the worker; name {allowed}")
    if rule.next and named not in rule.next:
        raise Refuse(common.REASON_WRONG_STAGE, f"rule {rule.id} leads to {allowed}, not to {quoted(named)}")
    runs.require_stage(results.workflow_of(call, run), named, common.REASON_WRONG_STAGE)
    return named
