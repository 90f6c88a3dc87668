"""When a step goes wrong: attempts on any replica, then fallbacks, then escalation. And the breaker for each agent."""

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider_core.routing.table import Rule
from outrider_core.rules import runs, suspension, trace
from outrider_core.rules.call import Call
from outrider_core.state.events import Breaker, Step
from outrider_core.state.world import Task

MAX_BACKOFF_SECONDS = 60.0
# A replica that has not claimed or renewed for this long is taken to be gone.
REPLICA_SECONDS = 15.0
_MOST_REPLICAS = 256


def expire(call: Call, task_id: str, step_id: int) -> None:
    task = call.world.tasks[task_id]
    step = task.steps[step_id]
    if step.agent in call.world.pauses:
        return
    rule = runs.rule_of(call, runs.run_of(task))
    if step.state == "backoff":
        runs.enqueue(call, task, step, rule)
    elif step.state == "queued":
        _give_up(call, task, step, rule, f"no worker claimed it within the queue_timeout of {rule.queue_timeout:g} s")
    elif step.due >= step.run_due:
        attempt_failed(call, task, step, rule, f"it ran past the timeout of {rule.timeout:g} s")
    else:
        call.world.workers.by_agent.get(step.agent, {}).pop(step.handle, None)
        attempt_failed(call, task, step, rule, f"its lease of {rule.lease:g} s expired without being renewed")


def attempt_failed(call: Call, task: Task, step: Step, rule: Rule, why: str) -> None:
    text = f"attempt {step.attempt} of {rule.attempts} failed: {why}"
    trace.note(call, task, "attempt_failed", text, step.agent, step=step.id, attempt=step.attempt)
    step = replace(step, failed_on=(*step.failed_on[-_MOST_REPLICAS:], step.handle))
    _count_failure(call, task, step)
    if step.attempt >= rule.attempts:
        _give_up(call, task, step, rule, text)
    elif task.record.state != "running":
        runs.enqueue(call, task, step, rule)
    else:
        delay = min(rule.backoff * 2 ** min(step.attempt - 1, 30), max(MAX_BACKOFF_SECONDS, rule.backoff))
        call.emit(replace(step, state="backoff", due=call.world.clock_of(step.agent) + delay, run_due=0.0))


def _give_up(call: Call, task: Task, step: Step, rule: Rule, why: str) -> None:
    if step.fallbacks_used < len(rule.fallback):
        runs.enqueue(call, task, runs.fall_back(call, task, step, rule, why), rule)
        return
    call.emit(replace(step, state="failed", due=0.0, run_due=0.0))
    message = f"{step.agent} could not do its step at stage {runs.run_of(task).stage}, and no fallback is left: {why}"
    cause = common.Refusal(reason=common.REASON_STEP_FAILED, message=message)
    cause.evidence.agents.append(step.agent)
    suspension.stop(call, task, cause)


def note_lease(call: Call, step: Step) -> None:
    """A replica with its hands full makes no claims, so it counts as there for as long as its lease lasts."""
    call.world.workers.see(step.agent, step.handle, max(call.world.now, step.due - REPLICA_SECONDS))


def _replicas(call: Call, agent: str) -> set[str]:
    world = call.world
    handles = world.workers.by_agent.get(agent, {})
    return {handle for handle, seen in handles.items() if world.now - seen <= REPLICA_SECONDS}


def is_for_another(call: Call, step: Step) -> bool:
    """A replica that failed a step leaves it to one that has not, or a bad replica would use up every attempt.

    The other may have just died, so the step is anyone's again before it would time out in the queue.
    """
    if call.handle not in step.failed_on or _replicas(call, step.agent) <= set(step.failed_on):
        return False
    rule = runs.rule_of(call, runs.run_of(call.world.tasks[step.task]))
    return step.due - call.world.now > min(rule.queue_timeout / 2, REPLICA_SECONDS)


def _count_failure(call: Call, task: Task, step: Step) -> None:
    """Opens only for failures on several tasks and on every replica, so one bad document or replica cannot do it."""
    settings, agent = call.settings.breaker, step.agent
    old = call.world.breakers.get(agent)
    # After a cooldown the count starts again, or one bad document could reopen it.
    if old is None or 0 < old.open_until <= call.world.now:
        old = Breaker(agent)
    tasks = tuple(dict.fromkeys((*old.tasks, task.id)))[-settings.failures :]
    handles = tuple(dict.fromkeys((*old.handles, step.handle)))[-_MOST_REPLICAS:]
    opens = (
        len(tasks) >= settings.failures and _replicas(call, agent) <= set(handles) and not runs.is_broken(call, agent)
    )
    call.emit(Breaker(agent, tasks, handles, call.world.now + settings.cooldown if opens else old.open_until))
    if not opens:
        return
    text = f"{agent} failed on {len(tasks)} tasks in a row; its steps take their fallback for {settings.cooldown:g} s"
    trace.note(call, task, "breaker_opened", text, agent)
    for queued in list(call.world.queues.get(agent, {}).values()):
        owner = call.world.tasks[queued.task]
        rule = runs.rule_of(call, runs.run_of(owner))
        if queued.fallbacks_used < len(rule.fallback):
            runs.enqueue(call, owner, queued, rule)


def succeeded(call: Call, agent: str) -> None:
    if agent in call.world.breakers:
        call.emit(Breaker(agent))
