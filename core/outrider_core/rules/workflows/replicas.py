"""Replicas are the workers that share an agent's name. This says which are alive, and which retries a failed step."""

from outrider_core.rules.shared import Call, results
from outrider_core.state.events import Step

# A replica that has not claimed or renewed for this long is taken to be gone.
LIVE_SECONDS = 15.0
MOST_REMEMBERED = 256


def note_lease(call: Call, step: Step) -> None:
    """A busy replica makes no claims, so it counts as alive for as long as its lease lasts."""
    call.world.workers.see(step.agent, step.handle, max(call.world.now, step.due - LIVE_SECONDS))


def live(call: Call, agent: str) -> set[str]:
    world = call.world
    handles = world.workers.by_agent.get(agent, {})
    return {handle for handle, seen in handles.items() if world.now - seen <= LIVE_SECONDS}


def is_for_another(call: Call, step: Step) -> bool:
    """A replica that failed a step leaves it to one that has not, or a bad replica would use up every attempt.

    The other may have just died, so the step is anyone's again before it would time out in the queue.
    """
    if call.handle not in step.failed_on or live(call, step.agent) <= set(step.failed_on):
        return False
    rule = results.rule_of(call, results.run_of(call.world.tasks[step.task]))
    return step.due - call.world.now > min(rule.queue_timeout / 2, LIVE_SECONDS)
