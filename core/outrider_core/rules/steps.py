"""Workers: claiming steps under fenced leases, and completing them."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import workflows_pb2 as pb
from outrider_core.routing.table import Rule
from outrider_core.rules import failures, inputs, runs, suspension, trace, watchdog
from outrider_core.rules.call import Call, page
from outrider_core.rules.outcomes import Park, Refuse, quoted
from outrider_core.state.events import Run, Step, StepsCleared, Visit
from outrider_core.state.world import Task


def claim_steps(call: Call, request: pb.ClaimStepsRequest, response: pb.ClaimStepsResponse) -> None:
    world, agent = call.world, call.require_agent()
    world.workers.see(agent, call.handle, world.now)
    call.require_unpaused()
    queue: Mapping[int, Step] = world.queues.get(agent) or {}
    most = min(request.max_steps or 1, call.limits.batch_operations)
    offered = (step for step in queue.values() if not (step.failed_on and failures.is_for_another(call, step)))
    sized = ((step, len(runs.run_of(world.tasks[step.task]).payload) + step.weight()) for step in offered)
    steps, _ = page(pair for _, pair in zip(range(most), sized, strict=False))
    if not steps and call.may_wait:
        raise Park(("steps", agent), exhausted=not queue)
    for step in steps:
        _lease(call, world.tasks[step.task], step, response.steps.add())


def _lease(call: Call, task: Task, step: Step, out: pb.Step) -> None:
    run, now = runs.run_of(task), call.world.now
    rule = runs.rule_of(call, run)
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
    watchdog.note_activity(call, task)
    out.task, out.id, out.token, out.attempt = task.id, step.id, step.token, step.attempt
    out.stage, out.guidance, out.lease_seconds = run.stage, run.guidance, min(rule.lease, rule.timeout)
    out.next.extend(rule.next)
    out.payload_json = run.payload.decode()
    out.item_json = step.item.decode()


def _leased(call: Call, step_id: int, token: int) -> tuple[Task, Step, Rule]:
    task = call.task()
    step = task.steps.get(step_id)
    if step is None or step.state != "leased" or step.token != token or call.agent not in ("", step.agent):
        message = f"this attempt no longer holds step {step_id} of task {quoted(task.id)}, so nothing was changed"
        raise Refuse(common.REASON_STALE_STEP, message)
    call.world.workers.see(step.agent, step.handle, call.world.now)
    return task, step, runs.rule_of(call, runs.run_of(task))


def renew_step(call: Call, request: pb.RenewStepRequest, response: pb.RenewStepResponse) -> None:
    _, step, rule = _leased(call, request.step, request.token)
    call.emit(replace(step, due=min(call.world.now + rule.lease, step.run_due)))


def fail_step(call: Call, request: pb.FailStepRequest, response: pb.FailStepResponse) -> None:
    task, step, rule = _leased(call, request.step, request.token)
    if request.hand_back:
        runs.enqueue(call, task, replace(step, attempt=step.attempt - 1), rule)
    else:
        failures.attempt_failed(call, task, step, rule, request.error[: trace.TEXT_LENGTH] or "no cause given")


def complete_step(call: Call, request: pb.CompleteStepRequest, response: pb.CompleteStepResponse) -> None:
    task, step, rule = _leased(call, request.step, request.token)
    run = runs.run_of(task)
    if rule.for_each is None:
        result = msgspec.json.encode(inputs.json_object(call, "the result", request.result_json))
    else:
        result = inputs.json(call, "the result", request.result_json or "null")
    stage = _next_stage(call, run, rule, request.stage)
    step = replace(step, state="done", result=result, due=0.0, run_due=0.0)
    is_last = len(task.active_steps) == 1 and not task.waiting_steps
    if is_last:
        done = sorted({**task.steps, step.id: step}.values(), key=lambda branch: branch.id)
        payload, clash = _merge(run, rule, done)
        inputs.parsed(call, "the payload with this result", payload)

    failures.succeeded(call, step.agent)
    text = f"{run.stage}: {step.agent} finished" + (f", on to {stage}" if is_last else " its branch")
    trace.note(call, task, "step_done", text, step.agent, from_stage=run.stage, to_stage=stage, attempt=step.attempt)
    if not is_last:
        call.emit(step)
        if task.waiting_steps:
            runs.enqueue(call, task, task.steps[min(task.waiting_steps)], rule)
    elif clash:
        call.emit(StepsCleared(task.id))
        call.emit(replace(run, rule=""))
        suspension.stop(call, task, clash)
    else:
        agents = ", ".join(dict.fromkeys(branch.agent for branch in done))
        visit = Visit(run.stage, agents, rule.id, stage, max(branch.attempt for branch in done))
        runs.route(call, task, runs.arrive(replace(run, payload=payload), stage, visit))


def _next_stage(call: Call, run: Run, rule: Rule, named: str) -> str:
    if len(rule.next) == 1 and named in ("", rule.next[0]):
        return rule.next[0]
    allowed = " or ".join(rule.next) or "any known stage"
    if not named:
        raise Refuse(common.REASON_WRONG_STAGE, f"rule {rule.id} leaves the next stage to the worker; name {allowed}")
    if rule.next and named not in rule.next:
        raise Refuse(common.REASON_WRONG_STAGE, f"rule {rule.id} leads to {allowed}, not to {quoted(named)}")
    runs.require_stage(runs.workflow_of(call, run), named, common.REASON_WRONG_STAGE)
    return named


def _merge(run: Run, rule: Rule, done: list[Step]) -> tuple[bytes, common.Refusal | None]:
    """The payload with every branch's result, or the clash between two branches that wrote one key."""
    payload: dict[str, Any] = msgspec.json.decode(run.payload)
    if rule.into is not None:
        payload[rule.into] = [msgspec.Raw(branch.result) for branch in done]
        return msgspec.json.encode(payload), None
    writers: dict[str, Step] = {}
    for branch in done:
        for key, value in msgspec.json.decode(branch.result).items():
            if (first := writers.setdefault(key, branch)) is not branch:
                message = f"parallel branches {first.agent} and {branch.agent} both wrote {quoted(key)} at {run.stage}"
                clash = common.Refusal(reason=common.REASON_MERGE_CONFLICT, message=message, key=key)
                for other in done:
                    clash.evidence.agents.append(other.agent)
                    clash.evidence.excerpts.add(sender=other.agent, text=other.result.decode()[: 8 * trace.TEXT_LENGTH])
                return run.payload, clash
            payload[key] = value
    return msgspec.json.encode(payload), None
