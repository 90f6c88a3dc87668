from sortedcontainers import SortedDict

from outrider_core.state.appliers.registry import applies
from outrider_core.state.events import Breaker, Definition, Run, Step, StepsCleared
from outrider_core.state.timers import Timer
from outrider_core.state.world import Task, World


@applies(Definition)
def defined(world: World, definition: Definition) -> None:
    world.define(definition)


@applies(Run)
def run_changed(world: World, run: Run) -> None:
    task = world.tasks[run.task]
    world.grow(task, run.weight() - (task.run.weight() if task.run else 0))
    old, task.run = task.run, run
    if old is None or old.version != run.version:
        world.followers[run.version] += 1
        if old:
            world.unfollow(old.version)
    if run.due or (old and old.due):
        world.timers.set(run.task, Timer.ROUTE, "", run.due)


@applies(Step)
def step_changed(world: World, step: Step) -> None:
    task = world.tasks[step.task]
    if old := world.keep(task, task.steps, step.id, step):
        _unlist(world, task, old)
    if step.state == "waiting":
        task.waiting_steps[step.id] = None
    elif step.state != "done":
        task.active_steps[step.id] = None
    if step.state == "queued":
        if step.agent not in world.queues:
            world.queues[step.agent] = SortedDict()
        world.queues[step.agent][step.token] = step
        world.waits.touch("steps", step.agent)
    world.timers.set(step.task, Timer.STEP, step.id, step.due, step.agent)


@applies(StepsCleared)
def steps_cleared(world: World, event: StepsCleared) -> None:
    task = world.tasks[event.task]
    for step_id in list(task.steps):
        _unlist(world, task, world.forget(task, task.steps, step_id))
        world.timers.set(task.id, Timer.STEP, step_id, 0)
    # A dict emptied key by key keeps its slots, which slows finding its first key. `clear` frees them.
    for table in (task.steps, task.waiting_steps, task.active_steps):
        table.clear()


def _unlist(world: World, task: Task, step: Step) -> None:
    task.waiting_steps.pop(step.id, None)
    task.active_steps.pop(step.id, None)
    if step.state == "queued":
        del world.queues[step.agent][step.token]


@applies(Breaker)
def breaker_changed(world: World, breaker: Breaker) -> None:
    if breaker.tasks:
        world.keep(world.shared, world.breakers, breaker.agent, breaker)
    else:
        world.forget(world.shared, world.breakers, breaker.agent)
