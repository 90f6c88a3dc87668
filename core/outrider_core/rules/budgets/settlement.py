"""Ending a hold. Real spending cannot be refused, so what a call cost beyond its hold is recorded as an overrun."""

from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from outrider.v1 import budgets_pb2 as pb
from outrider.v1 import common_pb2 as common
from outrider_core.rules.budgets import contexts, limits, pricing
from outrider_core.rules.budgets.usage import Usage, counted_tokens, read_usage
from outrider_core.rules.shared import Call, Refuse, inputs, quoted, stops, trace
from outrider_core.state.events import Hold, HoldEnded
from outrider_core.state.world import Task

_NOTHING = Decimal(0)


class Charge(Struct, frozen=True, gc=False):
    """What goes on one model's line of the ledger."""

    usage: Usage
    tokens: int
    cost: int
    is_unpriced: bool = False
    is_estimate: bool = False


def record(call: Call, task: Task, agent: str, charge: Charge, overrun: int = 0, overrun_cost: int = 0) -> None:
    usage, tokens, cost = charge.usage, charge.tokens, charge.cost
    is_unpriced, is_estimate = charge.is_unpriced, charge.is_estimate
    amounts: tuple[int, ...] = (tokens, cost, 0, 0, usage.input, usage.output, usage.cached)
    if overrun or overrun_cost or is_unpriced or is_estimate:
        amounts += (0, overrun, overrun_cost, tokens * is_estimate, cost * is_estimate, tokens * is_unpriced)
    limits.spend(call, task, agent, usage.model, amounts)


def settle(call: Call, request: pb.SettleRequest, response: pb.SettleResponse) -> None:
    task = call.task()
    hold = None if request.unheld else task.holds.get(request.hold)
    usage = read_usage(call, request, hold.model if hold else "")
    usages, model = [usage], usage.model
    if request.parts:
        inputs.count(call, "parts", len(request.parts))
        usages += (read_usage(call, part, model) for part in request.parts)
    if request.unheld:
        call.require_room(0)
        hold = Hold(task.id, 0, call.agent, "", 0, 0, 0.0, 0.0, "released")
    else:
        hold = hold or find_hold(task, request.hold)
        _close(call, task, hold)
    if usage.tokens or len(usages) > 1 or request.HasField("tokens"):
        charges = _priced(call, task, usages, hold, request.estimated)
    elif model == hold.model and hold.cost:
        charges = [Charge(Usage(hold.tokens, model=model), hold.tokens, hold.cost, is_estimate=True)]
    else:
        charges = _priced(call, task, [Usage(hold.tokens, model=model)], hold, True)
    _spend(call, task, hold, charges, response)
    if hold.cap:
        _note_cut(call, task, hold, usage.output)
    if request.context:
        contexts.remember(call, request.context, usage.tokens)


def _priced(call: Call, task: Task, usages: list[Usage], hold: Hold, is_estimate: bool) -> list[Charge]:
    """The call is rounded up as a whole. Under a limit on money, an unpriced model costs as much as the dearest."""
    charges, total, charged = [], _NOTHING, 0
    for usage in usages:
        rates = pricing.rates_of(call, usage, hold.model) if usage.model else None
        if rates:
            total += pricing.exact_cost(usage, rates)
        elif usage.model and limits.money_limits(call, task):
            total += pricing.dearest_cost(call, usage)
        cost = pricing.rounded(total) - charged if total else 0
        charged += cost
        charges.append(
            Charge(usage, counted_tokens(call, task, usage), cost, bool(usage.model) and not rates, is_estimate)
        )
    return charges


def _spend(call: Call, task: Task, hold: Hold, charges: list[Charge], response: pb.SettleResponse) -> None:
    # A released hold no longer kept any room, so all that it settles is beyond what was held.
    covered_tokens, covered_cost = (0, 0) if hold.state == "released" else (hold.tokens, hold.cost)
    tokens = cost = 0
    for charge in charges:
        tokens, cost = tokens + charge.tokens, cost + charge.cost
        overrun = min(tokens - covered_tokens, charge.tokens) if tokens > covered_tokens else 0
        record(
            call, task, hold.agent, charge, overrun, min(cost - covered_cost, charge.cost) if cost > covered_cost else 0
        )
    response.tokens = tokens
    if cost:
        response.cost_micros = cost
    if tokens > covered_tokens:
        response.overrun_tokens = tokens - covered_tokens
        trace.note(call, task, "overrun", f"settled {tokens:,} tokens against a hold of {covered_tokens:,}", hold.agent)
    elif cost > covered_cost and limits.money_limits(call, task):
        text = f"settled {call.money(cost)} against a hold of {call.money(covered_cost)}"
        trace.note(call, task, "overrun", text, hold.agent)


def _note_cut(call: Call, task: Task, hold: Hold, written: int) -> None:
    if hold.is_cap_shadowed and written > hold.cap:
        message = f"a reply of {written:,} tokens would have been cut at {hold.cap:,}"
    elif not hold.is_cap_shadowed and written == hold.cap:
        message = f"a reply was cut at {hold.cap:,} tokens"
    else:
        return
    cut = common.Refusal(reason=common.REASON_REPLY_CUT, message=f"{message}, to fit the budget or max_output_tokens")
    stops.tally(call, task, cut, hold.agent, hold.is_cap_shadowed)


def release_hold(call: Call, request: pb.ReleaseHoldRequest, response: pb.ReleaseHoldResponse) -> None:
    task = call.task()
    _close(call, task, find_hold(task, request.hold))


def find_hold(task: Task, hold_id: int) -> Hold:
    if hold_id not in task.holds:
        message = f"task {quoted(task.id)} has no hold {hold_id}; a hold is settled or released only once"
        raise Refuse(common.REASON_HOLD_ENDED, message)
    return task.holds[hold_id]


def _close(call: Call, task: Task, hold: Hold) -> None:
    call.emit(HoldEnded(task.id, hold.id))
    if hold.state == "charged":
        limits.spend(call, task, hold.agent, hold.model, _unconfirmed(hold, -1), hold.charged_at)


def _unconfirmed(hold: Hold, sign: int) -> tuple[int, ...]:
    return (sign * hold.tokens, sign * hold.cost, 0, 0, 0, 0, 0, sign * hold.tokens)


def expire(call: Call, task_id: str, hold_id: int) -> None:
    task = call.world.tasks[task_id]
    lapse(call, task, task.holds[hold_id], "expired")


def lapse(call: Call, task: Task, hold: Hold, cause: str) -> None:
    """The caller may have gone after the model answered, so by default the hold is taken as spent."""
    if call.profile(task).expired_holds == "release":
        call.emit(replace(hold, state="released"))
        outcome = "released"
    else:
        call.emit(replace(hold, state="charged", charged_at=call.space.wall))
        limits.spend(call, task, hold.agent, hold.model, _unconfirmed(hold, 1))
        outcome = "charged as unconfirmed"
    trace.note(call, task, "hold_expired", f"a hold of {hold.tokens:,} tokens {cause} and was {outcome}", hold.agent)
