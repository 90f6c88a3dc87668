"""Whether a task, its ancestors, its labels and its space can afford something, and the refusal when they cannot."""

from msgspec import Struct
from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider_core.rules.budgets import periods, remaining
from outrider_core.rules.budgets.periods import Cap, amount, figure
from outrider_core.rules.shared import Call, Refuse, inputs, quoted, stops, trace
from outrider_core.state import counters
from outrider_core.state.events import Spent
from outrider_core.state.world import Task
from outrider_core.units import MAX_AMOUNT

# By counter: the reason, and the limit's name.
_LIMITS = (
    (common.REASON_TOKEN_LIMIT, "max_tokens"),
    (common.REASON_COST_LIMIT, "max_cost_micros"),
    (common.REASON_TURN_LIMIT, "max_turns"),
    (common.REASON_TOOL_CALL_LIMIT, "max_tool_calls"),
)
PERIOD_REASONS = (common.REASON_SPACE_BUDGET, common.REASON_LABEL_BUDGET)

Wanted = tuple[int, int, int, int]


def shortfall(call: Call, task: Task, wanted: Wanted, shadowed: list[common.Refusal]) -> Refuse | None:
    """The first enforced limit in the way. Spent limits come before held ones; unenforced ones go to `shadowed`."""
    short = task.budget.shortfalls(*wanted)
    over = _caps_exceeded(call, task, wanted) if call.space.has_periods else ()
    if not (short or over):
        return None
    found: list[tuple[int, Cap | None, Refuse]] = [
        (_LIMITS[counter][0], None, _task_shortfall(call, call.world.tasks[owner], counter, wanted[counter], held))
        for owner, counter, held in short
    ]
    found += [(_rule_of(cap), cap, _period_shortfall(call, cap, wanted[cap.counter])) for cap in over]
    for rule, cap, refuse in sorted(found, key=lambda it: it[2].refusal.reason == common.REASON_HELD):
        if not stops.in_shadow(call, owner_of(call, task, refuse.refusal), rule):
            if cap and cap.share.budget.alert and refuse.refusal.reason == rule:
                periods.alert(call, cap.share, has_refused=True)
            return refuse
        if all(refuse.refusal.reason != noted.reason for noted in shadowed):
            shadowed.append(refuse.refusal)
    return None


def is_only_held(call: Call, task: Task, wanted: Wanted) -> bool:
    """Whether only others' holds are in the way, or False if unsure. Every waiter asks this at each settlement."""
    short = task.budget.shortfalls(*wanted)
    if not (short and all(held for _, _, held in short)):
        return False
    if _caps_exceeded(call, task, wanted):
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


def _task_shortfall(call: Call, owner: Task, counter: int, requested: int, only_held: bool) -> Refuse:
    reason, name = _LIMITS[counter]
    limit = _facts(owner, counter, requested)
    if only_held:
        return _held(call, f"task {quoted(owner.id)}", counter, limit)
    message = (
        f"task {quoted(owner.id)} has used {figure(call, counter, limit.used)} of its "
        f"{amount(call, counter, limit.value)}{_and_cannot_afford(call, counter, requested)}; "
        f"raise {_as_typed(name)} with `outrider limits` or a resume, or when opening such a task"
    )
    return Refuse(reason, message, limit=limit)


def _and_cannot_afford(call: Call, counter: int, requested: int) -> str:
    """Empty for a call that asks for nothing, which is refused only because the limit was already overrun."""
    return f" and cannot afford {figure(call, counter, requested)} more" if requested else ""


def _as_typed(name: str) -> str:
    return name.removesuffix("_micros")


def _held(call: Call, whose: str, counter: int, limit: common.Limit) -> Refuse:
    message = (
        f"{figure(call, counter, limit.held)} of the {amount(call, counter, limit.value - limit.used)} that {whose} "
        f"has left under {_as_typed(limit.name)} are held by calls in flight, which leaves no room for "
        f"{figure(call, counter, limit.requested)}; wait for them, or ask for less"
    )
    return Refuse(common.REASON_HELD, message, limit=limit)


def _caps_exceeded(call: Call, task: Task, wanted: Wanted) -> list[Cap]:
    return [
        cap
        for cap in periods.caps(call, task)
        if cap.used + (requested := wanted[cap.counter]) + (cap.held if requested else 0) > cap.most
    ]


def _rule_of(cap: Cap) -> common.Reason.ValueType:
    return PERIOD_REASONS[cap.share.label != periods.WHOLE_SPACE]


def _cap_facts(cap: Cap, requested: int = 0) -> common.Limit:
    name = f"{cap.share.section}.{_LIMITS[cap.counter][1]}"
    return common.Limit(
        name=name, value=cap.most, requested=requested, used=cap.used, held=cap.held, label=cap.share.name
    )


def _period_shortfall(call: Call, cap: Cap, requested: int) -> Refuse:
    share, limit, per = cap.share, _cap_facts(cap, requested), cap.share.budget.per
    if cap.used + requested <= cap.most:
        return _held(call, share.owner, cap.counter, limit)
    fits_later = requested <= cap.most
    message = (
        f"{share.owner} has used {periods.used_of(call, cap)}{_and_cannot_afford(call, cap.counter, requested)}; "
        f"raise {_as_typed(_LIMITS[cap.counter][1])} under {share.section}, or "
        + (f"wait for the next {per}" if fits_later else "ask for less")
    )
    retry_after = periods.span(per, call.space.wall)[1] - call.space.wall if fits_later else 0
    return Refuse(_rule_of(cap), message, limit=limit, retry_after=retry_after)


def spend(call: Call, task: Task, agent: str, model: str, amounts: tuple[int, ...], charged_at: float = 0.0) -> None:
    space, tokens, cost = call.space, amounts[counters.TOKENS], amounts[counters.COST]
    call.emit(Spent(task.id, agent, model, amounts, space.wall))
    space.stats.spend(tokens, cost)
    if space.has_periods:
        # A task's profile may leave cached tokens out, but a period's budget counts them.
        if (billed := sum(amounts[counters.INPUT : counters.CACHED])) > abs(tokens):
            tokens = billed
        for share in periods.shares(call, task):
            periods.count(call, share, tokens, cost, charged_at)


class Bound(Struct, frozen=True, gc=False):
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
    for cap in periods.caps(call, task):
        found.append(Bound(call.world.tasks[task.root_id], _rule_of(cap), cap.counter, cap.most - cap.used, cap.held))
    return found


def money_limits(call: Call, task: Task) -> list[Bound]:
    return [bound for bound in bounds(call, task) if bound.counter == counters.COST]


def warnings(call: Call, task: Task, share: float) -> list[common.Refusal]:
    """The limits of which at least this share is gone."""
    found = []
    for owner_id, counter in task.budget.nearly_spent(share):
        limit = _facts(call.world.tasks[owner_id], counter, 0)
        left = figure(call, counter, max(limit.value - limit.used, 0))
        message = f"{left} of {amount(call, counter, limit.value)} are left"
        found.append(common.Refusal(reason=_LIMITS[counter][0], message=message, limit=limit))
    for owner in task.lineage():
        if (most := owner.record.max_seconds) and (used := remaining.elapsed(call, owner)) >= share * most:
            limit = common.Limit(name="max_time", value=most, used=used, task=owner.id)
            message = f"{max(most - used, 0):,.0f} of {most:,.0f} seconds are left"
            found.append(common.Refusal(reason=common.REASON_TIME_LIMIT, message=message, limit=limit))
    for cap in periods.caps(call, task):
        if cap.most and cap.used >= share * cap.most:
            left, whole = figure(call, cap.counter, max(cap.most - cap.used, 0)), amount(call, cap.counter, cap.most)
            message = f"{left} of this {cap.share.budget.per}'s {whole} are left"
            found.append(common.Refusal(reason=_rule_of(cap), message=message, limit=_cap_facts(cap)))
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
    _note_change(call, task, "limits_raised", "added {}", add)


def set_limits(call: Call, task: Task, to: common.Amounts) -> None:
    """Those that are not given stay. Room that is held already stays held, even above a lower limit."""
    counts, seconds = inputs.amounts("to", to)
    if to.ListFields():
        record = task.record
        limits = tuple(old if new is None else new for old, new in zip(record.limits, counts, strict=True))
        call.emit(replace(record, limits=limits, max_seconds=record.max_seconds if seconds is None else seconds))
        was = dict(zip(counters.LIMITED, record.limits, strict=True))
        _note_change(call, task, "limits_set", "set its limits to {}", to, was=was)


def _note_change(call: Call, task: Task, kind: str, text: str, amounts: common.Amounts, **details: object) -> None:
    given = {field.name: number for field, number in amounts.ListFields()}
    shown = (
        f"{number:,g} seconds" if name == "time" else amount(call, counters.LIMITED.index(name), number)
        for name, number in given.items()
    )
    trace.note(call, task, kind, text.format(", ".join(shown)), call.agent, **given, **details)
