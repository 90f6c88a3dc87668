"""A workflow agent that keeps failing gives way to its fallbacks for a while."""

from outrider_core.rules.shared import Call, results, trace
from outrider_core.rules.workflows import replicas, runs
from outrider_core.state.events import Breaker, Step
from outrider_core.state.world import Task


def count_failure(call: Call, task: Task, step: Step) -> None:
    """Opens only for failures on several tasks and on every replica, so one bad document or replica cannot do it."""
    settings, agent = call.space.settings.breaker, step.agent
    old = call.world.breakers.get(agent)
    # After a cooldown the count starts again, or one bad document could reopen it.
    if old is None or 0 < old.open_until <= call.world.now:
        old = Breaker(agent)
    tasks = tuple(dict.fromkeys((*old.tasks, task.id)))[-settings.failures :]
    handles = tuple(dict.fromkeys((*old.handles, step.handle)))[-replicas.MOST_REMEMBERED :]
    opens = (
        len(tasks) >= settings.failures
        and replicas.live(call, agent) <= set(handles)
        and not runs.is_broken(call, agent)
    )
    call.emit(Breaker(agent, tasks, handles, call.world.now + settings.cooldown if opens else old.open_until))
    if not opens:
        return
    text = f"{agent} failed on {len(tasks)} tasks in a row; its steps take their fallback for {settings.cooldown:g} s"
    trace.note(call, task, "breaker_opened", text, agent)
    for queued in list(call.world.queues.get(agent, {}).values()):
        owner = call.world.tasks[queued.task]
        rule = results.rule_of(call, results.run_of(owner))
        if queued.fallbacks_used < len(rule.fallback):
            runs.enqueue(call, owner, queued, rule)


def count_success(call: Call, agent: str) -> None:
    if agent in call.world.breakers:
        call.emit(Breaker(agent))
