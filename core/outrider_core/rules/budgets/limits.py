"""Whether a task, its ancestors and its space can afford something, and the refusal to give when they cannot."""

from typing import NamedTuple

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider_core.rules.budgets import periods, remaining
from outrider_core.rules.shared import Call, Refuse, inputs, quoted, stops, trace
from outrider_core.settings import SpaceBudget
from outrider_core.state import counters
from outrider_core.state.events import Spent
from outrider_core.state.world import Task
from outrider_core.units import MAX_AMOUNT

# By counter: the reason, the limit's name, and what it counts.
_LIMITS = (
    (common.REASON_TOKEN_LIMIT, "max_tokens", "tokens"),
    (common.REASON_COST_LIMIT, "max_cost_micros", "micro-units of money"),
    (common.REASON_TURN_LIMIT, "max_turns", "turns"),
    (common.REASON_TOOL_CALL_LIMIT, "max_tool_calls", "tool calls"),
)

Wanted = tuple[int, int, int, int]


def shortfall(call: Call, task: Task, wanted: Wanted, shadowed: list[common.Refusal]) -> Refuse | None:
    """The first enforced limit in the way. Spent limits come before held ones; unenforced ones go to `shadowed`."""
    short = task.budget.shortfalls(*wanted)
    if not (short or call.space.budget):
        return None
    found = [
        (_LIMITS[counter][0], _task_shortfall(call.world.tasks[owner], counter, wanted[counter], held))
        for owner, counter, held in short
    ]
    if call.space.budget:
        found += [(common.REASON_SPACE_BUDGET, refuse) for refuse in _space_shortfalls(call, call.space.budget, wanted)]
    for rule, refuse in sorted(found, key=lambda pair: pair[1].refusal.reason == common.REASON_HELD):
        if not stops.in_shadow(call, owner_of(call, task, refuse.refusal), rule):
            return refuse
        if all(refuse.refusal.reason != noted.reason for noted in shadowed):
            shadowed.append(refuse.refusal)
    return None


def is_only_held(call: Call, task: Task, wanted: Wanted) -> bool:
    """Whether only others' holds are in the way, or False if unsure. Every waiter asks this at each settlement."""
    short = task.budget.shortfalls(*wanted)
    if not (short and all(held for _, _, held in short)):
        return False
    if call.space.budget and _space_shortfalls(call, call.space.budget, wanted):
        return False
    owner, counter, _ = short[0]
    return not stops.in_shadow(call, call.world.tasks[owner], _LIMITS[counter][0])


def owner_of(call: Call, task: Task, refusal: common.Refusal) -> Task:
    """The task that set the limit. Its mode decides, so that no child escapes a limit by its choice of profile."""
    return call.world.tasks[refusal.limit.task or task.root_id]


def _facts(owner: Task, counter: int, requested: int) -> common.Limit:
    return common.Limit(
        name=_LIMITS[counter][1],
        value=owner.record.limits[counter] or 0,
        requested=requested,
        used=owner.budget.spent()[counter],
        held=owner.budget.held()[counter],
        task=owner.id,
    )


def _task_shortfall(owner: Task, counter: int, requested: int, only_held: bool) -> Refuse:
    reason, name, unit = _LIMITS[counter]
    limit = _facts(owner, counter, requested)
    if only_held:
        return _held(f"task {quoted(owner.id)}", unit, limit)
    message = (
        f"task {quoted(owner.id)} has used {limit.used:,.0f} of its {limit.value:,.0f} {unit} and cannot afford "
        f"{requested:,} more; raise {name} when opening it or in its profile, "
        "or add more with raise_limits or a resume"
    )
    return Refuse(reason, message, limit=limit)


def _held(whose: str, unit: str, limit: common.Limit) -> Refuse:
    message = (
        f"{limit.held:,.0f} of the {limit.value - limit.used:,.0f} {unit} that {whose} has left under {limit.name} are "
        f"held by calls in flight, which leaves no room for {limit.requested:,.0f}; wait for them, or ask for less"
    )
    return Refuse(common.REASON_HELD, message, limit=limit)


def _space_shortfalls(call: Call, budget: SpaceBudget, wanted: Wanted) -> list[Refuse]:
    found = []
    for counter, most, used, held in periods.caps(call, budget):
        requested = wanted[counter]
        if used + requested + (held if requested else 0) <= most:
            continue
        _, name, unit = _LIMITS[counter]
        limit = common.Limit(name=f"space_budgets.{name}", value=most, requested=requested, used=used, held=held)
        if used + requested <= most:
            found.append(_held("the space", unit, limit))
            continue
        fits_later = requested <= most
        otherwise = f"wait for the next {budget.per}" if fits_later else "ask for less"
        message = (
            f"the space has used {used:,} of this {budget.per}'s {most:,} {unit} and cannot afford {requested:,} more; "
            f"raise {name} under space_budgets, or {otherwise}"
        )
        retry_after = periods.seconds_to_next(call, budget) if fits_later else 0
        found.append(Refuse(common.REASON_SPACE_BUDGET, message, limit=limit, retry_after=retry_after))
    return found


def spend(call: Call, task: Task, agent: str, model: str, amounts: tuple[int, ...], charged_at: float = 0.0) -> None:
    call.emit(Spent(task.id, agent, model, amounts, call.space.wall))
    call.space.stats.spend(amounts[counters.TOKENS], amounts[counters.COST])
    if call.space.budget:
        # A task's profile may leave cached tokens out, but a space's budget counts them.
        tokens = max(amounts[counters.TOKENS], sum(amounts[counters.INPUT : counters.CACHED]), key=abs)
        periods.count(call, call.space.budget, tokens, amounts[counters.COST], charged_at)


class Bound(NamedTuple):
    """A limit on tokens or money. The mode of its `owner` decides whether it is enforced."""

    owner: Task
    rule: common.Reason.ValueType
    counter: int
    unspent: int
    held: int


def bounds(call: Call, task: Task) -> list[Bound]:
    found = [
        Bound(owner, _LIMITS[counter][0], counter, most - owner.budget.spent()[counter], owner.budget.held()[counter])
        for owner in task.lineage()
        for counter in (counters.TOKENS, counters.COST)
        if (most := owner.record.limits[counter]) is not None
    ]
    if budget := call.space.budget:
        root = call.world.tasks[task.root_id]
        found += (
            Bound(root, common.REASON_SPACE_BUDGET, it.counter, it.most - it.used, it.held)
            for it in periods.caps(call, budget)
        )
    return found


def money_limits(call: Call, task: Task) -> list[Bound]:
    return [bound for bound in bounds(call, task) if bound.counter == counters.COST]


def warnings(call: Call, task: Task, share: float) -> list[common.Refusal]:
    """The limits of which at least this share is gone."""
    found = []
    for owner_id, counter in task.budget.nearly_spent(share):
        reason, _, unit = _LIMITS[counter]
        limit = _facts(call.world.tasks[owner_id], counter, 0)
        message = f"{max(limit.value - limit.used, 0):,.0f} of {limit.value:,.0f} {unit} are left"
        found.append(common.Refusal(reason=reason, message=message, limit=limit))
    for owner in task.lineage():
        if (most := owner.record.max_seconds) and (used := remaining.elapsed(call, owner)) >= share * most:
            limit = common.Limit(name="max_time", value=most, used=used, task=owner.id)
            message = f"{max(most - used, 0):,.0f} of {most:,.0f} seconds are left"
            found.append(common.Refusal(reason=common.REASON_TIME_LIMIT, message=message, limit=limit))
    if budget := call.space.budget:
        for counter, cap, spent, _ in periods.caps(call, budget):
            if cap and spent >= share * cap:
                _, name, unit = _LIMITS[counter]
                message = f"{max(cap - spent, 0):,} of this {budget.per}'s {cap:,} {unit} are left"
                limit = common.Limit(name=f"space_budgets.{name}", value=cap, used=spent)
                found.append(common.Refusal(reason=common.REASON_SPACE_BUDGET, message=message, limit=limit))
    return found


def add_to_limits(call: Call, task: Task, add: common.Amounts) -> None:
    counts, seconds = inputs.amounts("add", add)
    if not (any(counts) or seconds):
        return
    record = task.record
    raised = tuple(
        None if limit is None else min(limit + (more or 0), MAX_AMOUNT)
        for limit, more in zip(record.limits, counts, strict=True)
    )
    max_seconds = None if record.max_seconds is None else record.max_seconds + (seconds or 0)
    call.emit(replace(record, limits=raised, max_seconds=max_seconds))
    added = {field.name: number for field, number in add.ListFields()}
    text = "added " + ", ".join(f"{number:,} {name}" for name, number in added.items())
    trace.note(call, task, "limits_raised", text, call.agent, **added)
