"""Spending: reserve, then settle or release. A model call can cost more than its hold, so the excess is recorded."""

from msgspec.structs import replace

from outrider.v1 import budgets_pb2 as pb
from outrider.v1 import common_pb2 as common
from outrider_core.rules.budgets import limits, pricing
from outrider_core.rules.budgets.pricing import Usage
from outrider_core.rules.shared import Call, Invalid, Park, Refuse, inputs, quoted, stops, trace
from outrider_core.state.events import Hold, HoldEnded
from outrider_core.state.world import Task

DEFAULT_TTL = 60.0


def reserve(call: Call, request: pb.ReserveRequest, response: pb.ReserveResponse) -> None:
    ttl = inputs.seconds("ttl_seconds", request.ttl_seconds) or DEFAULT_TTL
    task, usage, cost = _admit(call, request, response)
    response.hold = hold_id = call.next_number()
    response.tokens = usage.tokens
    call.emit(Hold(task.id, hold_id, call.agent, usage.model, usage.tokens, cost, ttl, call.world.now + ttl))


def charge(call: Call, request: pb.ChargeRequest, response: pb.ChargeResponse) -> None:
    task, usage, cost = _admit(call, request, response)
    limits.spend(
        call, task, call.agent, usage.model, (usage.tokens, cost, 0, 0, usage.input, usage.output, usage.cached)
    )
    response.tokens = usage.tokens
    response.cost_micros = cost


def _admit(
    call: Call, request: pb.ReserveRequest | pb.ChargeRequest, response: pb.ReserveResponse | pb.ChargeResponse
) -> tuple[Task, Usage, int]:
    usage = pricing.read_usage(call, request)
    if not (usage.tokens or request.HasField("tokens")):
        raise Invalid("give tokens, or input_tokens and output_tokens")
    task = call.running_task()
    call.require_unpaused()
    call.require_room(0)
    shadowed: list[common.Refusal] = []
    cost = 0
    if usage.model:
        price = pricing.price_of(call, usage.model)
        if price is None:
            _refuse_unpriced(call, task, usage.model, shadowed)
        cost = pricing.cost_of(usage, price)
    wanted = (usage.tokens, cost, 0, 0)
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
    return task, usage, cost


def _wait_for_room(call: Call, task: Task, wanted: limits.Wanted) -> Park:
    settings = call.space.settings  # a reload may change the price

    def hopeless() -> bool:
        return call.space.settings is settings and limits.is_only_held(call, task, wanted)

    return Park(("budget", task.root_id), *([("budget",)] if call.space.budget else []), hopeless=hopeless)


def _refuse_unpriced(call: Call, task: Task, model: str, shadowed: list[common.Refusal]) -> None:
    if not (binding := limits.money_limits(call, task)):
        return
    message = f"money is limited, but `prices` in the config has no entry for model {quoted(model)}"
    refuse = Refuse(common.REASON_UNPRICED_MODEL, message)
    if not all(stops.in_shadow(call, owner, rule) for owner, rule in binding):
        stops.tally(call, task, refuse.refusal, call.agent)
        raise refuse
    shadowed.append(refuse.refusal)


def renew_hold(call: Call, request: pb.RenewHoldRequest, response: pb.RenewHoldResponse) -> None:
    hold = _find(call.task(), request.hold)
    if hold.state != "held":
        raise Refuse(common.REASON_HOLD_ENDED, f"hold {hold.id} has lapsed; it can still be settled or released")
    call.emit(replace(hold, due=call.world.clock_of(hold.agent) + hold.ttl))


def settle(call: Call, request: pb.SettleRequest, response: pb.SettleResponse) -> None:
    usage = pricing.read_usage(call, request)
    task = call.task()
    hold = _find(task, request.hold)
    model = usage.model or hold.model
    if usage.tokens or request.HasField("tokens"):
        tokens, cost = usage.tokens, _settled_cost(call, task, usage, hold) if model else 0
    elif model != hold.model:
        tokens, cost = hold.tokens, _settled_cost(call, task, Usage(hold.tokens, model=model), hold)
    else:
        tokens, cost = hold.tokens, hold.cost
    # A released hold no longer kept any room, so all that it settles is beyond what was held.
    covered_tokens, covered_cost = (0, 0) if hold.state == "released" else (hold.tokens, hold.cost)
    overrun, overrun_cost = max(tokens - covered_tokens, 0), max(cost - covered_cost, 0)
    _close(call, task, hold)
    amounts = (tokens, cost, 0, 0, usage.input, usage.output, usage.cached, 0, overrun, overrun_cost)
    limits.spend(call, task, hold.agent, model, amounts)
    response.tokens = tokens
    if cost:
        response.cost_micros = cost
    if overrun:
        response.overrun_tokens = overrun
        trace.note(call, task, "overrun", f"settled {tokens:,} tokens against a hold of {covered_tokens:,}", hold.agent)
    elif overrun_cost and limits.money_limits(call, task):
        text = f"settled {cost:,} micro-units of money against a hold of {covered_cost:,}"
        trace.note(call, task, "overrun", text, hold.agent)


def _settled_cost(call: Call, task: Task, usage: Usage, hold: Hold) -> int:
    """A settlement cannot be refused, so under a limit on money an unpriced model costs as much as the dearest."""
    price = pricing.price_of(call, usage.model) or pricing.price_of(call, hold.model)
    if price is None and limits.money_limits(call, task):
        return max((pricing.cost_of(usage, other) for other in call.space.settings.prices.values()), default=0)
    return pricing.cost_of(usage, price)


def release_hold(call: Call, request: pb.ReleaseHoldRequest, response: pb.ReleaseHoldResponse) -> None:
    task = call.task()
    _close(call, task, _find(task, request.hold))


def _find(task: Task, hold_id: int) -> Hold:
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
    """The caller may have died after the model answered, so by default the hold is taken as spent."""
    task = call.world.tasks[task_id]
    hold = task.holds[hold_id]
    if call.profile(task).expired_holds == "release":
        call.emit(replace(hold, state="released"))
        outcome = "released"
    else:
        call.emit(replace(hold, state="charged", charged_at=call.space.wall))
        limits.spend(call, task, hold.agent, hold.model, _unconfirmed(hold, 1))
        outcome = "charged as unconfirmed"
    trace.note(call, task, "hold_expired", f"a hold of {hold.tokens:,} tokens expired and was {outcome}", hold.agent)


def raise_limits(call: Call, request: pb.RaiseLimitsRequest, response: pb.RaiseLimitsResponse) -> None:
    limits.add_to_limits(call, call.unended_task(), request.add)
