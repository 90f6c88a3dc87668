"""Showing open escalations and approvals, with all that a decision on each can depend on."""

from dataclasses import asdict
from itertools import islice

from outrider.v1 import common_pb2 as common
from outrider.v1 import escalations_pb2 as pb
from outrider_core.rules.shared import Call, Park, results
from outrider_core.rules.shared.paging import page
from outrider_core.rules.tasks import suspension
from outrider_core.state.events import Escalation
from outrider_core.state.world import Task

_BRANCHES_SHOWN, _ITEM_LENGTH = 20, 2_000


def list_escalations(call: Call, request: pb.ListEscalationsRequest, response: pb.ListEscalationsResponse) -> None:
    after, agent, task_id = request.after_id, call.agent, call.task_id
    wanted = [it for it in call.world.escalations.values() if agent in ("", it.arbiter) and task_id in ("", it.task)]
    wanted = [it for it in wanted if bool(it.choices) == request.approvals]
    later = sorted((found for found in wanted if found.id > after), key=lambda found: found.id)
    described = (describe(call, escalation) for escalation in later)
    escalations, response.more = page(((it, it.ByteSize()) for it in described), request.page_size)
    response.total = len(wanted)
    if not escalations and call.may_wait:
        raise Park(("escalations",))
    response.escalations.extend(escalations)


def describe(call: Call, escalation: Escalation) -> pb.Escalation:
    task = call.world.tasks[escalation.task]
    out = pb.Escalation(
        id=escalation.id,
        task=escalation.task,
        cause=common.Refusal.FromString(escalation.cause),
        opened_at=escalation.opened_at,
        arbiter=escalation.arbiter,
        allowance_task=escalation.allowance_task,
        expires_in=max(escalation.due - call.world.now, 0.0) if escalation.due else None,
        resumes_left=min(resumes_left(call, task), 2**32 - 1),
        stage=task.run.stage if task.run else "",
        choices=escalation.choices,
    )
    if escalation.choices:
        out.default_choice = results.rule_of(call, results.run_of(task)).default or ""
        return out
    out.has_next_link = suspension.link_at(call, task, escalation.link + 1) is not None
    if escalation.arbiter and (link := suspension.link_at(call, task, escalation.link)):
        out.allowance.CopyFrom(common.Amounts(**asdict(link.allowance)))
    if task.steps and results.rule_of(call, results.run_of(task)).has_branches:
        failed = ((index, step) for index, step in enumerate(task.steps.values()) if step.state == "failed")
        for index, step in islice(failed, _BRANCHES_SHOWN):
            item = step.item.decode()
            out.failed_branches.add(
                index=index, agent=step.agent, item_json=item[:_ITEM_LENGTH], is_cut=len(item) > _ITEM_LENGTH
            )
    return out


def resumes_left(call: Call, task: Task) -> int:
    return max(call.space.settings.escalation.max_resumes - task.record.resumes, 0)
