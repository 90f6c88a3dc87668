"""GetCost: what a task and its descendants have spent, by agent and model, and over time. Or a space's budgets."""

from outrider.v1 import budgets_pb2 as pb
from outrider_core.rules.budgets import periods, remaining
from outrider_core.rules.shared import Call, Invalid
from outrider_core.rules.shared.paging import page
from outrider_core.state import counters, spending
from outrider_core.state.events import RECORD_OVERHEAD


def get_cost(call: Call, request: pb.GetCostRequest, response: pb.GetCostResponse) -> None:
    if request.of_space:
        _list_budgets(call, request, response)
        return
    ledger = sorted((task.id, *line) for task in call.task().tree() for line in task.budget.lines() if any(line[2]))
    sized = ((line, RECORD_OVERHEAD + sum(map(len, line[:3]))) for line in ledger[request.offset :])
    lines, response.more = page(sized)
    for task_id, agent, model, amounts in lines:
        response.lines.add(task=task_id, agent=agent, model=model, **dict(zip(counters.ALL, amounts, strict=True)))
    if request.with_history:
        for at, *totals in spending.points(call.task()):
            remaining.fill_amounts(response.history.add(at=at).spent, totals)


def _list_budgets(call: Call, request: pb.GetCostRequest, response: pb.GetCostResponse) -> None:
    if call.task_id:
        raise Invalid("give a task or of_space, not both")
    configured = call.space.settings.label_budgets
    named = ((name, value) for name, values in configured.items() for value in values if "*" not in value)
    labels = {periods.WHOLE_SPACE, *named, *call.world.accounts, *call.world.held_by_label}
    shares = [share for label in labels if (share := periods.share_of(call, label))]
    shares.sort(key=lambda it: (bool(it.name), -periods.used_share(call, it), it.name))
    shown, response.more = page((it, RECORD_OVERHEAD + len(it.name)) for it in shares[request.offset :])
    response.budgets.extend(periods.describe(call, share) for share in shown)
