from outrider_core.state import spending
from outrider_core.state.appliers.registry import applies
from outrider_core.state.events import (
    RECORD_OVERHEAD,
    Account,
    Alert,
    Curve,
    Hold,
    HoldEnded,
    Hourly,
    Period,
    PeriodSpent,
    Reported,
    Spent,
    StoredContext,
    Unreported,
)
from outrider_core.state.timers import Timer
from outrider_core.state.world import Key, Task, World

_HOUR = 3_600
_HOUR_LINE_BYTES = 200


@applies(Hold)
def held(world: World, hold: Hold) -> None:
    task = world.tasks[hold.task]
    old = world.keep(task, task.holds, hold.id, hold)
    if hold.state != "held":
        if old is not None and old.state == "held":
            _let_go(world, task, old)
        return
    world.timers.set(hold.task, Timer.HOLD, hold.id, hold.due, hold.agent)
    if old is None:
        _count_held(world, task, hold.tokens, hold.cost)


def _count_held(world: World, task: Task, tokens: int, cost: int) -> None:
    task.budget.hold(tokens, cost)
    world.held_tokens += tokens
    world.held_cost += cost
    for label in task.labels:
        held = world.held_by_label.setdefault(label, [0, 0])
        held[0] += tokens
        held[1] += cost
        if not (held[0] or held[1]):
            del world.held_by_label[label]


@applies(HoldEnded)
def hold_ended(world: World, event: HoldEnded) -> None:
    task = world.tasks[event.task]
    hold = world.forget(task, task.holds, event.id)
    if hold.state == "held":
        _let_go(world, task, hold)


def _let_go(world: World, task: Task, hold: Hold) -> None:
    _count_held(world, task, -hold.tokens, -hold.cost)
    world.timers.set(hold.task, Timer.HOLD, hold.id, 0)
    if world.waits.count:
        world.waits.touch("budget")  # first, since under a space budget this queue has all waiters in order
        world.waits.touch("budget", task.root_id)


@applies(Spent)
def spent(world: World, event: Spent) -> None:
    task = world.tasks[event.task]
    at = event.at
    member = task if at != task.spent_at and at else None  # the calls of a batch share one time
    while member:
        if at >= member.curve.next_at:
            _set_curve(world, member, spending.begin_point(member, at))
        if at > member.spent_at:
            member.spent_at = at
        member = member.parent
    if task.budget.spend(event.agent, event.model, event.amounts):
        world.grow(task, RECORD_OVERHEAD + len(event.agent) + len(event.model))
    tokens, cost = event.amounts[0], event.amounts[1]
    if at and (tokens or cost):
        key = int(at) // _HOUR * _HOUR, event.agent, event.model
        if _add(task.hourly, key, tokens, cost):
            world.grow(task, _HOUR_LINE_BYTES)
        if not world.restoring:  # an archived task's later spending was reported when it was stored
            _add(world.unreported, (task.labels, *key), tokens, cost)
    if world.waits.count:
        world.waits.touch("budget", task.root_id)


def _add(table: dict[Key, list[int]], key: Key, tokens: int, cost: int) -> bool:
    """Returns whether the key is new."""
    if (sums := table.get(key)) is None:
        table[key] = [tokens, cost]
        return True
    sums[0] += tokens
    sums[1] += cost
    return False


@applies(Hourly)
def hourly_restored(world: World, event: Hourly) -> None:
    task = world.tasks[event.task]
    task.hourly = {(hour, agent, model): [tokens, cost] for hour, agent, model, tokens, cost in event.lines}
    world.grow(task, _HOUR_LINE_BYTES * len(event.lines))


@applies(Unreported)
def unreported(world: World, event: Unreported) -> None:
    for hour, agent, model, tokens, cost in event.lines:
        _add(world.unreported, (event.labels, hour, agent, model), tokens, cost)


@applies(Reported)
def reported(world: World, _: Reported) -> None:
    world.unreported = {}


@applies(Curve)
def curve_restored(world: World, curve: Curve) -> None:
    task = world.tasks[curve.task]
    _set_curve(world, task, curve)
    task.spent_at = curve.spent_at


def _set_curve(world: World, task: Task, curve: Curve) -> None:
    world.grow(task, curve.weight() - task.curve.weight())
    task.curve = curve


@applies(PeriodSpent)
def period_spent(world: World, event: PeriodSpent) -> None:
    if event.started_at:
        periods = (Period(event.started_at, event.tokens, event.cost),)
        account_changed(world, Account(("", ""), periods))  # `periods.follow_clock` gives it a deadline


@applies(Account)
def account_changed(world: World, account: Account) -> None:
    if account.periods:
        world.keep(world.shared, world.accounts, account.label, account)
    else:
        world.forget(world.shared, world.accounts, account.label)
    world.timers.set("", Timer.ACCOUNT, account.label, account.due)
    if world.waits.count:
        world.waits.touch("budget")


@applies(Alert)
def alert_changed(world: World, alert: Alert) -> None:
    if alert.budget:
        world.keep(world.shared, world.alerts, alert.id, alert)
    else:
        world.forget(world.shared, world.alerts, alert.id)
    world.timers.set("", Timer.ALERT, alert.id, alert.due)


@applies(StoredContext)
def context_stored(world: World, context: StoredContext) -> None:
    world.keep_latest(world.contexts, context.digest, context, context.keep)
