"""All that a space holds in memory.

Whatever is stored as events is written only by appliers, so replaying the journal rebuilds it. The revision and the
clock are moved directly, and travel with each commit. The engine and the rules also write three things that are never
stored: `waits`, who was seen lately (`Task.presence`, `World.workers`), and the vectors that callers supply.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TypeVar

from sortedcontainers import SortedDict

from outrider_core.native.board import Board, Feed
from outrider_core.native.budget import Budget
from outrider_core.state import events
from outrider_core.state.conversation import Conversation
from outrider_core.state.mailbox import Mailbox
from outrider_core.state.timers import Timers
from outrider_core.state.waits import Presence, Waits

FEED_BYTES = 16 * 1024 * 1024
_NO_CURVE = events.Curve("")

Key = TypeVar("Key")
Record = TypeVar("Record", bound=events.Event)


def root_of(task_id: str) -> str:
    return task_id.partition("/")[0]


class Scope:
    """A board with its locks: the space's own, whose id is empty, or a task's."""

    __slots__ = ("board", "id", "leases", "size")

    def __init__(self, id: str) -> None:
        self.id = id
        self.board = Board(id)
        self.leases: dict[str, events.Lease] = {}
        self.size = 0


class Task(Scope):
    def __init__(self, record: events.TaskRecord, parent: Task | None) -> None:
        super().__init__(record.id)
        self.record = record
        self.parent = parent
        self.root_id = root_of(record.id)
        self.children: dict[str, Task] = {}
        self.descendants = 0
        self.active_until = record.started
        self.budget: Budget = Budget(record.id, parent.budget if parent else None)
        self.curve = _NO_CURVE
        self.spent_at = 0.0
        self.holds: dict[int, events.Hold] = {}
        self.mailboxes: dict[str, Mailbox] = {}
        self.cursors: dict[str, events.Cursor] = {}
        self.paces: dict[str, events.Pace] = {}
        self.conversation = Conversation()
        self.presence = Presence()
        self.last_note = 0
        self.notes: deque[events.Note] = deque()
        self.chatter: deque[events.Note] = deque()
        self.tallies: dict[tuple[int, bool], events.Tally] = {}
        self.run: events.Run | None = None
        self.steps: dict[int, events.Step] = {}
        self.waiting_steps: dict[int, None] = {}
        self.active_steps: dict[int, None] = {}

    @property
    def name(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def ended(self) -> bool:
        return self.record.state in ("done", "cancelled")

    def lineage(self) -> Iterator[Task]:
        """Itself, then each ancestor."""
        task: Task | None = self
        while task:
            yield task
            task = task.parent

    def tree(self) -> list[Task]:
        """Itself and its descendants, parents before children."""
        found = [self]
        for task in found:
            found.extend(task.children.values())
        return found

    def find_agent(self, name: str, asker: str) -> tuple[Task, str]:
        """The task and own name of the agent that `asker` knows as `name`: its opener, "child/agent", or a peer."""
        if self.parent and name == self.record.opener != asker:
            return self.parent, name
        child_name, _, agent = name.partition("/")
        child = self.children.get(child_name)
        return (child, agent) if child and agent else (self, name)

    def halted_by(self) -> Task | None:
        """The nearest of its lineage that is not running."""
        task: Task | None = self
        while task and task.record.state == "running":
            task = task.parent
        return task


class World:
    def __init__(self) -> None:
        self.revision = 0
        self.now = 0.0
        self.size = 0
        self.shared = Scope("")
        self.tasks: dict[str, Task] = {}
        self.feed = Feed(FEED_BYTES)
        # True while a checkpoint or an archived task loads, so that watchers are not told of its old writes.
        self.restoring = False
        self.timers = Timers()
        self.waits = Waits()
        self.receipts: dict[str, events.Receipt] = {}
        self.period = events.PeriodSpent(0.0, 0, 0)
        self.contexts: dict[int, events.StoredContext] = {}  # oldest first
        self.held_tokens = 0
        self.held_cost = 0
        self.pauses: dict[str, events.Paused] = {}
        self.definitions: dict[str, events.Definition] = {}
        self.queues: dict[str, SortedDict[int, events.Step]] = {}
        self.breakers: dict[str, events.Breaker] = {}
        self.workers = Presence()
        self.escalations: dict[str, events.Escalation] = {}
        self.unannounced: dict[str, None] = {}
        # Finished roots, which leave memory when the present command ends.
        self.finished: dict[str, None] = {}

    def scope(self, task_id: str) -> Scope:
        return self.tasks[task_id] if task_id else self.shared

    def clock_of(self, agent: str) -> float:
        """The time from which the agent's deadlines count. It stands still in a pause, whose length `unpause` adds."""
        pause = self.pauses.get(agent) if agent else None
        return pause.since if pause else self.now

    def grow(self, scope: Scope, by: int) -> None:
        scope.size += by
        self.size += by

    def keep(self, scope: Scope, table: dict[Key, Record], key: Key, record: Record) -> Record | None:
        """Puts a record in a table and accounts for its size. Returns the one it replaces."""
        old = table.get(key)
        table[key] = record
        by = record.weight() if old is None else record.weight() - old.weight()
        scope.size += by
        self.size += by
        return old

    def forget(self, scope: Scope, table: dict[Key, Record], key: Key) -> Record:
        old = table.pop(key)
        by = old.weight()
        scope.size -= by
        self.size -= by
        return old
