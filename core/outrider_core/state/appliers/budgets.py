from outrider_core.state import spending
from outrider_core.state.appliers.registry import applies
from outrider_core.state.events import RECORD_OVERHEAD, Curve, Hold, HoldEnded, PeriodSpent, Spent, StoredContext
from outrider_core.state.timers import Timer
from outrider_core.state.world import Task, World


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
        task.budget.hold(hold.tokens, hold.cost)
        world.held_tokens += hold.tokens
        world.held_cost += hold.cost


@applies(HoldEnded)
def hold_ended(world: World, event: HoldEnded) -> None:
    task = world.tasks[event.task]
    hold = world.forget(task, task.holds, event.id)
    if hold.state == "held":
        _let_go(world, task, hold)


def _let_go(world: World, task: Task, hold: Hold) -> None:
    task.budget.hold(-hold.tokens, -hold.cost)
    world.held_tokens -= hold.tokens
    world.held_cost -= hold.cost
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
    if world.waits.count:
        world.waits.touch("budget", task.root_id)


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
    world.period = event
    world.waits.touch("budget")


@applies(StoredContext)
def context_stored(world: World, context: StoredContext) -> None:
    if context.digest in world.contexts:
        world.forget(world.shared, world.contexts, context.digest)
    world.keep(world.shared, world.contexts, context.digest, context)
    while len(world.contexts) > context.keep:
        world.forget(world.shared, world.contexts, next(iter(world.contexts)))
