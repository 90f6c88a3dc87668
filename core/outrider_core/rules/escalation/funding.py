"""Where a budget changes a task's state: running out can suspend the task, and a raise then lets it go on."""

from msgspec.structs import replace

from outrider.v1 import budgets_pb2 as pb
from outrider.v1 import common_pb2 as common
from outrider_core.rules.budgets import budgets, limits
from outrider_core.rules.shared import Call, Refuse, inputs, trace
from outrider_core.rules.tasks import lifecycle, suspension
from outrider_core.rules.workflows import branches
from outrider_core.state import counters

_FUNDS = {common.REASON_TOKEN_LIMIT: counters.TOKENS, common.REASON_COST_LIMIT: counters.COST}


def reserve(call: Call, request: pb.ReserveRequest, response: pb.ReserveResponse) -> None:
    try:
        budgets.hold_room(call, request, response)
    except Refuse as refuse:
        if request.suspends and refuse.refusal.reason in _FUNDS:
            owner = call.world.tasks[refuse.refusal.limit.task]
            suspension.suspend(call, owner, refuse.refusal)
            call.emit(replace(call.world.escalations[owner.id], awaits_funds=True))
            refuse.final = True
        raise


def raise_limits(call: Call, request: pb.RaiseLimitsRequest, response: pb.RaiseLimitsResponse) -> None:
    task = call.unended_task()
    inputs.amounts("add", request.add)  # checked before anything changes
    before = task.record.limits
    limits.set_limits(call, task, request.to)
    limits.add_to_limits(call, task, request.add)
    escalation = call.world.escalations.get(task.id)
    if escalation and escalation.awaits_funds:
        counter = _FUNDS[common.Refusal.FromString(escalation.cause).reason]
        if (task.record.limits[counter] or 0) > (before[counter] or 0):
            lifecycle.close_escalation(call, task, "its limit was raised")
            trace.note(call, task, "resolved", "resumed, since its limit was raised")
            suspension.set_running(call, task, task.record)
            if task.run:
                branches.carry_on(call, task, task.run)
