"""Deciding what becomes of a suspended task: by an arbiter, a person, or the chain's default."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import escalations_pb2 as pb
from outrider_core.rules.budgets import limits, remaining
from outrider_core.rules.escalation import approvals
from outrider_core.rules.escalation.deciders import Decider
from outrider_core.rules.escalation.listing import resumes_left
from outrider_core.rules.messaging import mail
from outrider_core.rules.shared import Call, Invalid, Refuse, inputs, over_limit, quoted, results, stops, trace
from outrider_core.rules.tasks import lifecycle, suspension, watchdog
from outrider_core.rules.workflows import branches, mending, runs
from outrider_core.state.events import Escalation, Remembered, Run
from outrider_core.state.observation import short_name
from outrider_core.state.world import Task

GUIDANCE_SENDER = "outrider"
CLOCK_SLACK = 1e-6  # for the rounding of floats


def resolve(call: Call, request: pb.ResolveRequest, response: pb.ResolveResponse, token: str = "") -> None:
    """`token` is the name of the caller's token, if the sidecar has tokens."""
    action = request.action
    if action == pb.ACTION_UNSPECIFIED or action not in pb.Action.values():
        raise Invalid("action is required: resume, reroute, finish, cancel, pass on or choose")
    if request.mends and action != pb.ACTION_RESUME:
        raise Invalid("branches are mended or skipped only on resuming")
    guidance = inputs.value(call, "guidance", request.guidance.encode()).decode()
    decider = Decider(call.agent, inputs.optional_name(call, "decided_by", request.decided_by), token)
    task, escalation = _find(call, request.escalation)
    response.task = task.id
    if escalation.choices or action == pb.ACTION_CHOOSE:
        approvals.require_choice(call, escalation, request)
        approvals.choose(call, task, _patched(call, task, task.run, request), request.to, decider, guidance)
        return
    if call.agent:
        _require_allowance(call, task, escalation, request.add)
    to = inputs.name(call, "to", request.to) if action == pb.ACTION_REROUTE else ""
    is_leaving = task.run and (action == pb.ACTION_FINISH or to not in ("", task.run.stage))
    run, kept = results.with_finished_work(call, task) if is_leaving else (task.run, 0)
    run = _patched(call, task, run, request)
    if action == pb.ACTION_PASS_ON:
        decider.note(call, task, escalation, "passed_on", "passed on", guidance)
        suspension.hand_to_link(call, task, escalation, escalation.link + 1)
    elif action in (pb.ACTION_FINISH, pb.ACTION_CANCEL):
        what = "finished" if action == pb.ACTION_FINISH else "cancelled"
        if run:
            results.leave_stage(call, task, run, kept) if is_leaving else call.emit(run)
        lifecycle.close_escalation(call, task, decider.did(what))
        state: Literal["done", "cancelled"] = "done" if action == pb.ACTION_FINISH else "cancelled"
        lifecycle.end(call, task, state, decider.did(what, guidance), call.agent)
    else:
        _require_resumable(call, task, to, inputs.amounts("add", request.add)[1] or 0.0)
        mended = mending.plan(call, task, run, request.mends) if run and not to else None
        if request.mends and not run:
            raise Invalid(f"task {quoted(task.id)} runs no workflow, so it has no branch to mend or skip")
        if run and mended and mended.branches:
            runs.require_claimable(call, replace(run, guidance=guidance), (step.item for step in mended.branches))
        if guidance:
            call.require_room(len(guidance) * len(_involved(call, task, escalation)))
        limits.add_to_limits(call, task, request.add)
        what, move = (
            (f"rerouted to {to}", {"from_stage": run.stage, "to_stage": to} if run else {}) if to else ("resumed", {})
        )
        decider.note(call, task, escalation, "resolved", what, guidance, **move)
        if mended:
            mending.apply(call, task, mended)
        elif run and is_leaving:
            results.leave_stage(call, task, run, kept)
        _resume(call, task, escalation, run, decider.did(what), guidance, to)


def _find(call: Call, id: int) -> tuple[Task, Escalation]:
    world = call.world
    if call.task_id or not id:
        found = world.escalations.get(call.task().id)
    else:
        found = next((it for it in world.escalations.values() if it.id == id), None)
    if found and id in (0, found.id):
        return world.tasks[found.task], found
    if (over := world.decisions.get(id)) and call.task_id in ("", over.task):
        message = (
            f"escalation {id} is over (task {quoted(over.task)}), so this decision was not applied: {over.outcome}"
        )
    elif call.task_id:
        which = f"escalation {id} is over, so this decision was not applied" if id else "it has no escalation"
        message = f"task {quoted(call.task_id)} is {call.task().record.state}, and {which}"
    else:
        message = f"no escalation {id} is open in this space; `outrider escalations` lists those that are"
    raise Refuse(common.REASON_NOT_FOUND, message)


def _require_allowance(call: Call, task: Task, escalation: Escalation, add: common.Amounts) -> None:
    link = suspension.link_at(call, task, escalation.link)
    if link is None or call.agent != escalation.arbiter:
        raise Refuse(common.REASON_NOT_ASSIGNED, f"this escalation is not with arbiter {quoted(call.agent)}")
    for field, asked in add.ListFields():
        if asked > (allowed := getattr(link.allowance, field.name)):
            what, name = f"the grant of {field.name}", "the arbiter's allowance"
            raise over_limit(common.REASON_ALLOWANCE, what, asked, name, allowed)


def _require_resumable(call: Call, task: Task, to: str, more_seconds: float) -> None:
    if not resumes_left(call, task):
        most = call.space.settings.escalation.max_resumes
        what = f"with this one, the number of resumes of task {quoted(task.id)}"
        raise over_limit(common.REASON_RESUME_LIMIT, what, task.record.resumes + 1, "escalation.max_resumes", most)
    if _is_out_of_time(call, task, more_seconds):  # it would be suspended again at once, and lose a resume
        limit = common.Limit(name="max_time", value=task.record.max_seconds or 0.0, task=task.id)
        message = f"task {quoted(task.id)} has used up its max_time of {limit.value:g} s; resume it with more seconds"
        raise Refuse(common.REASON_TIME_LIMIT, message, limit=limit)
    agents, groups = call.space.settings.agents, call.space.settings.groups
    if to and task.run:
        runs.require_stage(results.workflow_of(call, task.run), to, common.REASON_NOT_FOUND)
    elif to and agents is not None and to not in {*agents, *groups}:
        raise Refuse(common.REASON_UNKNOWN_RECIPIENT, f"there is no agent {quoted(to)} to reroute to")


def _is_out_of_time(call: Call, task: Task, more_seconds: float = 0.0) -> bool:
    most = task.record.max_seconds
    if most is None or stops.in_shadow(call, task, common.REASON_TIME_LIMIT):
        return False
    return remaining.elapsed(call, task) + CLOCK_SLACK >= most + more_seconds


def _patched(call: Call, task: Task, run: Run | None, request: pb.ResolveRequest) -> Run | None:
    if not request.payload_json:
        return run
    if run is None:
        raise Invalid(f"task {quoted(task.id)} runs no workflow, so it has no payload to change")
    payload = msgspec.json.decode(run.payload) | inputs.json_object(call, "the payload", request.payload_json)
    return replace(run, payload=inputs.value(call, "the payload", msgspec.json.encode(payload)))


def _resume(
    call: Call, task: Task, escalation: Escalation, run: Run | None, outcome: str, guidance: str, to: str
) -> None:
    cause = common.Refusal.FromString(escalation.cause)
    lifecycle.close_escalation(call, task, outcome)
    suspension.set_running(call, task, replace(task.record, resumes=task.record.resumes + 1))
    call.emit(Remembered(task.id, None))
    letters = dict.fromkeys(_involved(call, task, escalation), guidance)
    if to and not run:
        letters = dict.fromkeys(letters, f"This task has been handed to {to}.")
        for agent in call.space.settings.groups.get(to, (to,)):
            letters[task, agent] = guidance or f"Task {task.id} has been handed to you. It stopped: {cause.message}"
    for (home, agent), text in letters.items():
        if text:
            mail.deliver(call, home, agent, GUIDANCE_SENDER, text.encode())
    if run:
        outgrown = cause.reason in (common.REASON_STEP_LIMIT, common.REASON_VISIT_LIMIT)
        run = replace(run, guidance=guidance, rounds=run.rounds + outgrown)
        if to:
            runs.route(call, task, runs.arrive(run, to))
        else:
            branches.carry_on(call, task, run)


def _involved(call: Call, task: Task, escalation: Escalation) -> list[tuple[Task, str]]:
    """The mailboxes of the agents in the evidence, who may be in a descendant, or be the opener of this task."""
    own = watchdog.agents_of(task)
    in_full = {short_name(name): name for name in (*own, task.record.opener)}  # the detectors shorten long names
    found = []
    for shown in common.Refusal.FromString(escalation.cause).evidence.agents:
        name = in_full.get(shown, shown)
        path, _, agent = name.rpartition("/")
        home = call.world.tasks.get(f"{task.id}/{path}") if path else None
        if home is None:
            is_opener = name == task.record.opener and name not in own
            home, agent = task.parent if task.parent and is_opener else task, name
        if not home.ended:
            found += [(home, member) for member in call.space.settings.groups.get(agent, (agent,))]
    return found


def expire(call: Call, task_id: str, _: str) -> None:
    """A link's time has run out: the next link gets it, and after the last the default applies."""
    task, escalation = call.world.tasks[task_id], call.world.escalations[task_id]
    if escalation.choices:
        approvals.expire(call, task)
        return
    who = f"arbiter {quoted(escalation.arbiter)}" if escalation.arbiter else "a person"
    note = f"time ran out before {who} decided"
    default = "wait" if suspension.link_at(call, task, escalation.link + 1) else call.space.settings.escalation.default
    if task.parent:
        watchdog.note_activity(call, task.parent)  # the parent was waiting for this decision, so was not silent
    if default == "cancel":
        lifecycle.end(call, task, "cancelled", f"{note}, and the default is to cancel")
    elif default == "finish":
        lifecycle.end(call, task, "done", f"{note}, and the default is to finish")
    elif default == "resume" and resumes_left(call, task) and not _is_out_of_time(call, task):
        trace.note(call, task, "resolved", outcome := f"{note}, and the default is to resume")
        _resume(call, task, escalation, task.run, outcome, "", "")
    else:
        trace.note(call, task, "unanswered", note)
        suspension.hand_to_link(call, task, escalation, escalation.link + 1)
