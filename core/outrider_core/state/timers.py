"""Deadlines on the space clock. Appliers set them from records, so they need no storing of their own."""

import heapq
import math
from collections.abc import Container
from enum import IntEnum
from typing import Any


class Timer(IntEnum):
    """Timers due at the same instant fire in this order."""

    ENTRY = 1
    LEASE = 2
    HOLD = 3
    DELIVERY = 4
    STEP = 5
    TASK_TIME = 6
    TASK_QUIET = 7
    ESCALATION = 8
    RECEIPT = 9
    ROUTE = 10
    ACCOUNT = 11
    ALERT = 12


# Each timer's deadline, and its agent.
TaskTimers = dict[tuple[Timer, Any], tuple[float, str]]


class Timers:
    """A heap whose stale items are skipped when they surface, so cancelling or postponing a timer costs O(1)."""

    def __init__(self) -> None:
        self._by_task: dict[str, TaskTimers] = {}
        self._heap: list[tuple[float, str, tuple[Timer, Any]]] = []
        self._compact_at = 1024

    def set(self, task: str, kind: Timer, name: Any, due: float, agent: str = "") -> None:
        """Sets or moves a timer; a `due` of 0 cancels it. `agent` is the one whose pause holds it back."""
        timers = self._by_task.get(task)
        key = (kind, name)
        if not due:
            if timers:
                timers.pop(key, None)
            return
        if timers is None:
            timers = self._by_task[task] = {}
        earlier = timers.get(key)
        timers[key] = due, agent
        if earlier is None or due < earlier[0]:
            heapq.heappush(self._heap, (due, task, key))
            if len(self._heap) > self._compact_at:
                self.compact()

    def of_task(self, task: str) -> TaskTimers:
        return self._by_task.get(task, {})

    def drop_task(self, task: str) -> TaskTimers:
        return self._by_task.pop(task, {})

    def next_due(self) -> float:
        """No timer is due before this."""
        return self._heap[0][0] if self._heap else math.inf

    def pop_due(self, now: float, paused: Container[str] = ()) -> tuple[str, Timer, Any] | None:
        """A paused agent's timers are dropped when they fall due, since unpausing it sets them all again."""
        heap = self._heap
        while heap and heap[0][0] <= now:
            noted, task, key = heapq.heappop(heap)
            timers = self._by_task.get(task, {})
            if key not in timers:
                continue
            due, agent = timers[key]
            if due > noted:
                heapq.heappush(heap, (due, task, key))
                continue
            del timers[key]
            if not (agent and agent in paused):
                return task, *key
        return None

    def compact(self) -> None:
        self._heap = [(due, task, key) for task, timers in self._by_task.items() for key, (due, _) in timers.items()]
        heapq.heapify(self._heap)
        self._compact_at = 2 * len(self._heap) + 1024
