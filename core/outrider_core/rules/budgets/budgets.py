"""Admitting a model call: reserving room for it, or charging it at once. `settlement` ends the holds."""

from msgspec.structs import replace

from outrider.v1 import budgets_pb2 as pb
from outrider.v1 import common_pb2 as common
from outrider_core.rules.budgets import contexts, fitting, limits, periods, pricing, remaining, settlement
from outrider_core.rules.budgets.settlement import Charge, find_hold
from outrider_core.rules.budgets.usage import Usage, counted_tokens, read_usage
from outrider_core.rules.shared import Call, Invalid, Park, Refuse, inputs, quoted, stops
from outrider_core.settings import Rates
from outrider_core.state.events import Hold
from outrider_core.state.world import Task

DEFAULT_TTL = 60.0
_AS_ASKED = fitting.Fitted(0)


def hold_room(call: Call, request: pb.ReserveRequest, response: pb.ReserveResponse) -> None:
    ttl = inputs.seconds("ttl_seconds", request.ttl_seconds) or DEFAULT_TTL
    task, usage = _read(call, request)
    if request.continues:
        response.context_tokens = stored = contexts.size_of(call, request.continues)
        usage = usage.resized(usage.input + stored, usage.output)
    rates = pricing.rates_of(call, usage) if usage.model else None
    fitted = _AS_ASKED
    if request.HasField("fit"):
        call = replace(call, only_watches=request.fit.shadow)
        fitted = fitting.fit_output(call, task, usage, rates, request.fit)
        usage = usage.resized(usage.input, fitted.held)
    tokens, cost = _admit(call, task, usage, rates, response)
    response.hold = hold_id = call.next_number()
    response.tokens = tokens
    hold = Hold(task.id, hold_id, call.agent, usage.model, tokens, cost, ttl, call.world.now + ttl)
    if fitted is not _AS_ASKED:
        response.output_cap, response.shadow = fitted.cap, fitted.is_only_watched
        hold = replace(hold, cap=fitted.shadow_cap or fitted.cap, is_cap_shadowed=bool(fitted.shadow_cap))
    call.emit(hold)


def charge(call: Call, request: pb.ChargeRequest, response: pb.ChargeResponse) -> None:
    task, usage = _read(call, request)
    rates = pricing.rates_of(call, usage) if usage.model else None
    response.tokens, response.cost_micros = tokens, cost = _admit(call, task, usage, rates, response)
    settlement.record(call, task, call.agent, Charge(usage, tokens, cost, is_unpriced=bool(usage.model) and not rates))


def _read(call: Call, request: pb.ReserveRequest | pb.ChargeRequest) -> tuple[Task, Usage]:
    usage = read_usage(call, request)
    if not (usage.tokens or request.HasField("tokens")):
        raise Invalid("give tokens, or input_tokens and output_tokens")
    task = call.running_task()
    call.require_unpaused()
    call.require_room(0)
    return task, usage


def _admit(
    call: Call, task: Task, usage: Usage, rates: Rates | None, response: pb.ReserveResponse | pb.ChargeResponse
) -> tuple[int, int]:
    """The tokens and the money that the call takes, if it may."""
    shadowed: list[common.Refusal] = []
    if usage.model and rates is None:
        _refuse_unpriced(call, task, usage.model, shadowed)
    tokens, cost = counted_tokens(call, task, usage), pricing.rounded(pricing.exact_cost(usage, rates)) if rates else 0
    wanted = (tokens, cost, 0, 0)
    if call.may_wait and limits.is_only_held(call, task, wanted):
        raise _wait_for_room(call, task, wanted)
    if refuse := limits.shortfall(call, task, wanted, shadowed):
        if refuse.refusal.reason != common.REASON_HELD:
            stops.tally(call, task, refuse.refusal, call.agent)
        elif call.may_wait:
            raise _wait_for_room(call, task, wanted)
        raise refuse
    if shadowed and call.may_wait:  # enforcing would only have made it wait, which is not a stop
        shadowed = [refusal for refusal in shadowed if refusal.reason != common.REASON_HELD]
    if shadowed:
        stops.record_shadowed(call, task, shadowed)
        response.would_refuse.extend(shadowed)
    remaining.restart_clocks(call, task)
    return tokens, cost


def _wait_for_room(call: Call, task: Task, wanted: limits.Wanted) -> Park:
    settings = call.space.settings  # a reload may change the price

    def hopeless() -> bool:
        return call.space.settings is settings and limits.is_only_held(call, task, wanted)

    return Park(("budget", task.root_id), *([("budget",)] if periods.shares(call, task) else []), hopeless=hopeless)


def _refuse_unpriced(call: Call, task: Task, model: str, shadowed: list[common.Refusal]) -> None:
    if not (binding := limits.money_limits(call, task)):
        return
    message = f"money is limited, but model {quoted(model)} has no price; give it one under `prices` in the config"
    refuse = Refuse(common.REASON_UNPRICED_MODEL, message)
    if not all(stops.in_shadow(call, bound.owner, bound.rule) for bound in binding):
        stops.tally(call, task, refuse.refusal, call.agent)
        raise refuse
    shadowed.append(refuse.refusal)


def renew_hold(call: Call, request: pb.RenewHoldRequest, response: pb.RenewHoldResponse) -> None:
    hold = find_hold(call.task(), request.hold)
    if hold.state != "held":
        raise Refuse(common.REASON_HOLD_ENDED, f"hold {hold.id} has lapsed; it can still be settled or released")
    call.emit(replace(hold, due=call.world.clock_of(hold.agent) + hold.ttl))
