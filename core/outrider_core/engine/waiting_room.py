"""Requests that wait. Each is run again, in order and before any other call, when what it waits for changes."""

from typing import Any

from outrider.v1 import common_pb2 as common
from outrider_core.engine.dispatch import Command, Dispatcher, call_of
from outrider_core.engine.receipts import Superseded
from outrider_core.rules.shared import Call, Invalid, Park, Refuse, over_limit, stops
from outrider_core.rules.shared.call import SpaceContext
from outrider_core.rules.tasks import deadlock
from outrider_core.state.waits import Topic, Waiter


class WaitingRoom:
    def __init__(self, space: SpaceContext, dispatcher: Dispatcher) -> None:
        self._space = space
        self._dispatcher = dispatcher
        self._waits = space.world.waits
        # Waits that have ended, each with its response or its error.
        self.woken: list[tuple[Waiter, Any]] = []

    def admit(self, call: Call, command: Command, park: Park) -> Any:
        """Returns the new waiter, or the response that refuses the wait."""
        waiter = Waiter(command, call.task_id, call.agent, call.handle, _topics(park, call.task_id), park.blocker)
        waiter.hopeless, waiter.began_at, waiter.agent_task = park.hopeless, call.space.wall, call.agent_task
        if refuse := self._objection(call, waiter):
            return command[0].response_type(revision=call.world.revision, refusal=refuse.refusal)
        self._waits.add(waiter)
        return waiter

    def _objection(self, call: Call, waiter: Waiter) -> Refuse | None:
        waiting = self._waits.count
        if waiting >= call.limits.waiters:
            what = "with this one, the number of waiting calls"
            return over_limit(common.REASON_QUOTA, what, waiting + 1, "limits.waiters", call.limits.waiters)
        if (knot := deadlock.find(call.world, waiter)) is None:
            return None
        task = call.world.tasks.get(waiter.task)
        shadow = stops.in_shadow(call, task, common.REASON_DEADLOCK)
        if task:
            call.next_number()
            stops.tally(call, task, knot.refusal, call.agent, shadow)
        deadlock.note_in_other_tasks(call, knot.refusal, shadow)
        deadlock.remember_cycle(call, knot.refusal, shadow)
        return None if shadow else knot

    def give_turns(self, news_after: int) -> None:
        waits = self._waits
        while waits.touched:
            topic = next(iter(waits.touched))
            del waits.touched[topic]
            leaving: list[tuple[Waiter, Park | None]] = []
            for waiter in waits.in_order(topic):
                if waiter.hopeless and topic[0] != "task" and waiter.hopeless():
                    continue
                try:
                    self._wake(waiter, True, news_after)
                    leaving.append((waiter, None))
                except Park as park:
                    waiter.hopeless = park.hopeless
                    if park.topics[0] != waiter.topics[0]:  # as when a pause ends, and it now waits for room
                        leaving.append((waiter, park))
                        continue
                    waits.block(waiter, park.blocker)
                    if park.exhausted and topic == park.topics[0]:
                        break
            for waiter, next_wait in leaving:
                waits.remove(waiter)
                if next_wait:
                    waiter.topics, waiter.blocker = _topics(next_wait, waiter.task), next_wait.blocker
                    waits.add(waiter)

    def time_out(self, waiter: Waiter) -> None:
        """Answers a waiter as if it had not asked to wait."""
        if self.abandon(waiter):
            self._wake(waiter, False, self._space.world.revision)

    def abandon(self, waiter: Waiter) -> bool:
        """Returns whether it was still waiting."""
        if was_waiting := bool(waiter.topics):
            self._waits.remove(waiter)
        return was_waiting

    def _wake(self, waiter: Waiter, may_wait: bool, news_after: int) -> None:
        try:
            outcome = self._dispatcher.answer(
                call_of(self._space, waiter.command, may_wait, news_after, (), waiter.arrival), waiter.command
            )
        except (Invalid, Superseded) as error:
            outcome = error
        self._waits.unblock(waiter)
        self.woken.append((waiter, outcome))


def _topics(park: Park, task_id: str) -> tuple[Topic, ...]:
    """A waiter also listens to its own task, so that it is answered if the task ends or is suspended."""
    return tuple(dict.fromkeys((*park.topics, *([("task", task_id)] if task_id else []))))
