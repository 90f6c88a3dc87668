"""Starting a workflow, and running one again."""

import msgspec
from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import workflows_pb2 as pb
from outrider_core.routing import graph
from outrider_core.routing.table import Workflow
from outrider_core.rules.shared import Call, Refuse, inputs, quoted, results, trace
from outrider_core.rules.tasks import lifecycle, suspension
from outrider_core.rules.workflows import runs
from outrider_core.state.events import Active, Definition, Remembered, Run


def start_workflow(call: Call, request: pb.StartWorkflowRequest, response: pb.StartWorkflowResponse) -> None:
    task_id = lifecycle.task_name(call, "a task's id", request.id)
    decoded = inputs.json_object(call, "the payload", request.payload_json)
    payload = msgspec.json.encode(decoded)
    labels = inputs.labels(call, request.labels)
    name = request.workflow or "default"
    if existing := call.world.tasks.get(task_id):
        if not existing.run or existing.run.workflow != name:
            message = f"task {quoted(task_id)} already exists, and is not a run of workflow {quoted(name)}"
            raise Refuse(common.REASON_CONFLICT, message)
        response.id = task_id
        return
    workflow = _find(call, name)
    own = workflow.limits
    limits = (own.tokens, own.cost_micros, own.turns, own.tool_calls)
    profile = lifecycle.find_profile(call, workflow.profile)
    record = lifecycle.new_record(call, task_id, workflow.profile, profile, limits, own.time, labels)
    call.require_room(record.weight() + len(payload))
    task = lifecycle.create(call, record)
    run = Run(task_id, name, _pin(call, workflow), "", payload, {})
    runs.route(call, task, runs.arrive(run, workflow.start), decoded)
    response.id = task_id
    response.created = True


def retry_task(call: Call, request: pb.RetryTaskRequest, response: pb.RetryTaskResponse) -> None:
    task = call.task()
    if task.record.purged:
        raise Refuse(common.REASON_TASK_ENDED, f"task {quoted(task.id)} was purged, so it has no payload to run with")
    if (run := task.run) is None:
        raise Refuse(common.REASON_NOT_FOUND, f"task {quoted(task.id)} runs no workflow, so it has no stage to retry")
    workflow = _find(call, run.workflow) if request.latest_workflow else results.workflow_of(call, run)
    stage = request.from_stage or run.stage
    runs.require_stage(workflow, stage, common.REASON_NOT_FOUND)
    if stage in workflow.terminal and not request.from_stage:
        raise Refuse(
            common.REASON_TASK_ENDED, f"task {quoted(task.id)} has reached {stage}; name a stage to retry from"
        )
    if task.ended:
        call.require_room(0)
    if request.dry_run:
        return
    now = call.world.now
    lifecycle.close_escalation(call, task, f"the task was run again from {stage}")
    if stage != run.stage:
        results.leave_stage(call, task, *results.with_finished_work(call, task))
    call.emit(Active(task.id, now))
    suspension.set_running(call, task, replace(task.record, ended_at=0.0, exports=b""))
    call.emit(replace(task.record, started=now))
    call.emit(Remembered(task.id, None))
    version = _pin(call, workflow)
    trace.note(call, task, "retried", f"run again from {stage}", from_stage=run.stage, to_stage=stage, version=version)
    fresh = replace(results.run_of(task), version=version, visits={}, history=(), steps=0, rounds=1, guidance="")
    runs.route(call, task, runs.arrive(fresh, stage))


def get_workflow(call: Call, request: pb.GetWorkflowRequest, response: pb.GetWorkflowResponse) -> None:
    if (run := call.task().run) is None:
        raise Refuse(common.REASON_NOT_FOUND, f"task {quoted(call.task_id)} runs no workflow")
    workflow = results.workflow_of(call, run)
    response.start = workflow.start
    response.terminal.extend(workflow.terminal)
    for stage, rules in graph.live_rules(workflow).items():
        for rule in rules:
            out = response.rules.add(stage=stage, id=rule.id, condition=rule.condition, escalate=rule.escalate)
            out.agents.extend([rule.target] if rule.target else rule.parallel)
            out.approval, out.delay_seconds, out.join = (
                rule.approval or "",
                rule.delay or 0,
                min(rule.quorum, 2**32 - 1),
            )
            out.next.extend(graph.destinations(rule))


def _find(call: Call, name: str) -> Workflow:
    workflows = call.space.settings.workflows
    if name not in workflows:
        known = sorted(workflows) or "none, so start the sidecar with `--config FILE` and a file that defines it"
        raise Refuse(common.REASON_NOT_FOUND, f"there is no workflow {quoted(name)}; the config has {known}")
    return workflows[name]


def _pin(call: Call, workflow: Workflow) -> str:
    """Stores this version, so that its tasks keep it through reloads and restarts."""
    if workflow.version not in call.world.definitions:
        call.emit(Definition(workflow.version, workflow.source, is_copied=True))
    return workflow.version
