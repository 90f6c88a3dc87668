"""GetCost: what a task and its descendants have spent, by agent and model, and over time."""

from outrider.v1 import budgets_pb2 as pb
from outrider_core.rules.budgets import remaining
from outrider_core.rules.shared import Call
from outrider_core.rules.shared.paging import page
from outrider_core.state import counters, spending
from outrider_core.state.events import RECORD_OVERHEAD


def get_cost(call: Call, request: pb.GetCostRequest, response: pb.GetCostResponse) -> None:
    ledger = sorted((task.id, *line) for task in call.task().tree() for line in task.budget.lines() if any(line[2]))
    sized = ((line, RECORD_OVERHEAD + sum(map(len, line[:3]))) for line in ledger[request.offset :])
    lines, response.more = page(sized)
    for task_id, agent, model, amounts in lines:
        response.lines.add(task=task_id, agent=agent, model=model, **dict(zip(counters.ALL, amounts, strict=True)))
    if request.with_history:
        for at, *totals in spending.points(call.task()):
            remaining.fill_amounts(response.history.add(at=at).spent, totals)
