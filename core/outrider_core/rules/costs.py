"""Who spent what, and when."""

from outrider.v1 import budgets_pb2 as pb
from outrider_core.rules import budgets, status
from outrider_core.rules.call import Call
from outrider_core.state import spending


def get_cost(call: Call, request: pb.GetCostRequest, response: pb.GetCostResponse) -> None:
    budgets.get_cost(call, request, response)
    if request.with_history:
        for at, *totals in spending.points(call.task()):
            status.fill_amounts(response.history.add(at=at).spent, totals)
