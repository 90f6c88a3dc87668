"""Deciding what becomes of a suspended task: by an arbiter, a person, or the chain's default."""

import msgspec
from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import escalations_pb2 as pb
from outrider_core.rules.budgets import limits, remaining
from outrider_core.rules.messaging import mail
from outrider_core.rules.shared import Call, Invalid, Park, Refuse, inputs, over_limit, quoted, stops, trace
from outrider_core.rules.shared.paging import page, weighed
from outrider_core.rules.tasks import lifecycle, suspension, watchdog
from outrider_core.rules.workflows import runs
from outrider_core.state import counters
from outrider_core.state.events import Escalation, Remembered, Run
from outrider_core.state.observation import short_name
from outrider_core.state.world import Task

GUIDANCE_SENDER = "outrider"
CLOCK_SLACK = 1e-6  # for the rounding of floats


def list_escalations(call: Call, request: pb.ListEscalationsRequest, response: pb.ListEscalationsResponse) -> None:
    after, agent, task_id = request.after_id, call.agent, call.task_id
    wanted = [it for it in call.world.escalations.values() if agent in ("", it.arbiter) and task_id in ("", it.task)]
    later = sorted((found for found in wanted if found.id > after), key=lambda found: found.id)
    escalations, response.more = page(weighed(later), request.page_size)
    response.total = len(wanted)
    if not escalations and call.may_wait:
        raise Park(("escalations",))
    response.escalations.extend(describe(call, escalation) for escalation in escalations)


def describe(call: Call, escalation: Escalation) -> pb.Escalation:
    return pb.Escalation(
        id=escalation.id,
        task=escalation.task,
        cause=common.Refusal.FromString(escalation.cause),
        opened_at=escalation.opened_at,
        arbiter=escalation.arbiter,
        allowance_task=escalation.allowance_task,
        expires_in=max(escalation.due - call.world.now, 0.0) if escalation.due else None,
        resumes_left=min(_resumes_left(call, call.world.tasks[escalation.task]), 2**32 - 1),
    )


def _resumes_left(call: Call, task: Task) -> int:
    return max(call.space.settings.escalation.max_resumes - task.record.resumes, 0)


def resolve(call: Call, request: pb.ResolveRequest, response: pb.ResolveResponse) -> None:
    action = request.action
    if action == pb.ACTION_UNSPECIFIED or action not in pb.Action.values():
        raise Invalid("action is required: resume, reroute, finish, cancel or pass on")
    guidance = inputs.value(call, "guidance", request.guidance.encode()).decode()
    task = call.task()
    escalation = call.world.escalations.get(task.id)
    if escalation is None or request.escalation not in (0, escalation.id):
        which = f"escalation {request.escalation} is over" if request.escalation else "it has no escalation"
        raise Refuse(common.REASON_NOT_FOUND, f"task {quoted(task.id)} is {task.record.state}, and {which}")
    if call.agent:
        _require_allowance(call, task, escalation, request.add)
    run = _patched_run(call, task, request.payload_json)
    who = f"arbiter {quoted(call.agent)}" if call.agent else "a person"
    why = f": {guidance}" if guidance else ""
    if action == pb.ACTION_PASS_ON:
        trace.note(call, task, "passed_on", f"passed on by {who}{why}", call.agent)
        suspension.hand_to_link(call, task, escalation, escalation.link + 1)
    elif action in (pb.ACTION_FINISH, pb.ACTION_CANCEL):
        if run:
            call.emit(run)
        finished = action == pb.ACTION_FINISH
        note = f"{'finished' if finished else 'cancelled'} by {who}{why}"
        lifecycle.end(call, task, "done" if finished else "cancelled", note, call.agent)
    else:
        to = inputs.name(call, "to", request.to) if action == pb.ACTION_REROUTE else ""
        _require_resumable(call, task, to, inputs.amounts("add", request.add)[1] or 0.0)
        if run and task.steps and not to:
            runs.require_claimable(call, replace(run, guidance=guidance), (step.item for step in task.steps.values()))
        if guidance:
            call.require_room(len(guidance) * len(_involved(call, task, escalation)))
        limits.add_to_limits(call, task, request.add)
        note = f"rerouted to {to} by {who}{why}" if to else f"resumed by {who}{why}"
        _resume(call, task, escalation, run, note, guidance, to)


def _require_allowance(call: Call, task: Task, escalation: Escalation, add: common.Amounts) -> None:
    link = suspension.link_at(call, task, escalation.link)
    if link is None or call.agent != escalation.arbiter:
        raise Refuse(common.REASON_NOT_ASSIGNED, f"this escalation is not with arbiter {quoted(call.agent)}")
    allowed = {name: getattr(link.allowance, name) for name in (*counters.LIMITED, "time")}
    for field, asked in add.ListFields():
        if asked > allowed[field.name]:
            what, name = f"the grant of {field.name}", "the arbiter's allowance"
            raise over_limit(common.REASON_ALLOWANCE, what, asked, name, allowed[field.name])


def _require_resumable(call: Call, task: Task, to: str, more_seconds: float) -> None:
    if not _resumes_left(call, task):
        most = call.space.settings.escalation.max_resumes
        what = f"with this one, the number of resumes of task {quoted(task.id)}"
        raise over_limit(common.REASON_RESUME_LIMIT, what, task.record.resumes + 1, "escalation.max_resumes", most)
    if _is_out_of_time(call, task, more_seconds):  # it would be suspended again at once, and lose a resume
        limit = common.Limit(name="max_time", value=task.record.max_seconds or 0.0, task=task.id)
        message = f"task {quoted(task.id)} has used up its max_time of {limit.value:g} s; resume it with more seconds"
        raise Refuse(common.REASON_TIME_LIMIT, message, limit=limit)
    agents, groups = call.space.settings.agents, call.space.settings.groups
    if to and task.run:
        runs.require_stage(runs.workflow_of(call, task.run), to, common.REASON_NOT_FOUND)
    elif to and agents is not None and to not in {*agents, *groups}:
        raise Refuse(common.REASON_UNKNOWN_RECIPIENT, f"there is no agent {quoted(to)} to reroute to")


def _is_out_of_time(call: Call, task: Task, more_seconds: float = 0.0) -> bool:
    most = task.record.max_seconds
    if most is None or stops.in_shadow(call, task, common.REASON_TIME_LIMIT):
        return False
    return remaining.elapsed(call, task) + CLOCK_SLACK >= most + more_seconds


def _patched_run(call: Call, task: Task, patch_json: str) -> Run | None:
    if not patch_json:
        return task.run
    if task.run is None:
        raise Invalid(f"task {quoted(task.id)} runs no workflow, so it has no payload to change")
    payload = msgspec.json.decode(task.run.payload) | inputs.json_object(call, "the payload", patch_json)
    return replace(task.run, payload=inputs.value(call, "the payload", msgspec.json.encode(payload)))


def _resume(call: Call, task: Task, escalation: Escalation, run: Run | None, note: str, guidance: str, to: str) -> None:
    cause = common.Refusal.FromString(escalation.cause)
    lifecycle.close_escalation(call, task)
    move = {"from_stage": run.stage, "to_stage": to} if run and to else {}
    trace.note(call, task, "resolved", note, call.agent, **move)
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
            runs.carry_on(call, task, run)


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
    who = f"arbiter {quoted(escalation.arbiter)}" if escalation.arbiter else "a person"
    note = f"time ran out before {who} decided"
    default = "wait" if suspension.link_at(call, task, escalation.link + 1) else call.space.settings.escalation.default
    if task.parent:
        watchdog.note_activity(call, task.parent)  # the parent was waiting for this decision, so was not silent
    if default == "cancel":
        lifecycle.end(call, task, "cancelled", f"{note}, and the default is to cancel")
    elif default == "finish":
        lifecycle.end(call, task, "done", f"{note}, and the default is to finish")
    elif default == "resume" and _resumes_left(call, task) and not _is_out_of_time(call, task):
        _resume(call, task, escalation, task.run, f"{note}, and the default is to resume", "", "")
    else:
        trace.note(call, task, "unanswered", note)
        suspension.hand_to_link(call, task, escalation, escalation.link + 1)
