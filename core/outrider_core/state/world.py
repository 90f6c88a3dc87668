"""All that a space holds in memory.

Whatever is stored as events is written only by appliers, so replaying the journal rebuilds it. The revision and the
clock are moved directly, and travel with each commit. The engine and the rules also write things that are never
stored: `waits`, who was seen lately (`Task.presence`, `World.workers`, `World.names`), the vectors that callers supply,
and `Task.shares`, which is a cache.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, deque
from typing import Any, NamedTuple, TypeVar

from sortedcontainers import SortedDict

from outrider_core.native.board import Board, Feed
from outrider_core.native.budget import Budget
from outrider_core.state import events
from outrider_core.state.conversation import Conversation
from outrider_core.state.leases import LeaseIndex
from outrider_core.state.mailbox import Mailbox
from outrider_core.state.timers import TaskTimers, Timers
from outrider_core.state.waits import Presence, Waits

FEED_BYTES = 16 * 1024 * 1024
_NO_CURVE = events.Curve("")

Key = TypeVar("Key")
Record = TypeVar("Record", bound=events.Event)


def root_of(task_id: str) -> str:
    return task_id.partition("/")[0]


class Scope:
    """A board with its locks: the space's own, whose id is empty, or a task's."""

    __slots__ = ("board", "id", "lease_index", "leases", "size")

    def __init__(self, id: str) -> None:
        self.id = id
        self.board = Board(id)
        self.leases: dict[str, events.Lease] = {}
        self.lease_index: LeaseIndex | None = None  # only while it has leases, which most tasks never do
        self.size = 0


class Task(Scope):
    def __init__(self, record: events.TaskRecord, parent: Task | None) -> None:
        super().__init__(record.id)
        self.record = record
        self.parent = parent
        self._ancestors: tuple[Task, ...] = parent.lineage() if parent else ()
        self.root_id = root_of(record.id)
        # Its own labels and its ancestors'. Where they clash the ancestor's stands, so no child escapes a budget.
        self.labels: tuple[events.Label, ...] = parent.labels if parent else ()
        if record.labels:
            self.labels = tuple(sorted((record.labels | dict(self.labels)).items()))
        self.shares: tuple[object, Any] = (None, ())  # the settings last seen, and its period budgets under them
        self.hourly: dict[tuple[int, str, str], list[int]] = {}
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
        self.waiting_steps: OrderedDict[int, None] = OrderedDict()  # which finds its first key at once
        self.active_steps: dict[int, None] = {}

    @property
    def name(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def ended(self) -> bool:
        return self.record.state in ("done", "cancelled")

    def lineage(self) -> tuple[Task, ...]:
        """Itself, then each ancestor."""
        return (self, *self._ancestors)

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


class Detached(NamedTuple):
    """A tree of tasks that is out of the world, with what it needs to come back."""

    tasks: list[Task]
    timers: list[TaskTimers]
    definition: events.Definition | None


class World:
    def __init__(self) -> None:
        self.revision = 0
        self.least_number = 0  # the next revision is no lower; see `engine.numbering`
        self.skipped = range(0)  # the numbers that were passed over when the space was loaded
        self.numbering = events.Numbering(0)
        self.now = 0.0
        self.size = 0
        self.shared = Scope("")
        self.tasks: dict[str, Task] = {}
        self.roots: OrderedDict[str, None] = OrderedDict()  # the one that has been idle longest comes first
        self.feed = Feed(FEED_BYTES)
        # True while a checkpoint or an archived task loads, so that watchers are not told of its old writes.
        self.restoring = False
        self.timers = Timers()
        self.waits = Waits()
        self.receipts: dict[str, events.Receipt] = {}
        self.accounts: dict[events.Label, events.Account] = {}
        self.alerts: dict[int, events.Alert] = {}
        # Tokens and money, by labels, hour, agent and model.
        self.unreported: dict[tuple[tuple[events.Label, ...], int, str, str], list[int]] = {}
        self.contexts: dict[int, events.StoredContext] = {}  # oldest first
        self.held_tokens = 0
        self.held_cost = 0
        self.held_by_label: dict[events.Label, list[int]] = {}
        self.label_pauses: dict[tuple[events.Label, ...], events.LabelsPaused] = {}
        self.pauses: dict[str, events.Paused] = {}
        self.definitions: dict[str, events.Definition] = {}
        self.followers: Counter[str] = Counter()  # how many tasks in memory follow each definition
        self.queues: dict[str, SortedDict[int, events.Step]] = {}
        self.breakers: dict[str, events.Breaker] = {}
        self.workers = Presence()
        self.names: dict[str, None] = {}  # agents that have called lately, in any task
        self.escalations: dict[str, events.Escalation] = {}
        self.decisions: dict[int, events.Decided] = {}  # oldest first
        self.unannounced: dict[str, None] = {}
        # Finished roots, which leave memory when the present command ends.
        self.finished: dict[str, None] = {}

    def advance(self) -> int:
        """Moves the revision on. Versions, tokens and ids all come from it, so none is ever reused."""
        number = self.revision + 1
        self.revision = number = number if number > self.least_number else self.least_number
        return number

    def define(self, definition: events.Definition) -> None:
        if definition.version not in self.definitions:
            self.keep(self.shared, self.definitions, definition.version, definition)

    def unfollow(self, version: str) -> None:
        self.followers[version] -= 1
        if not self.followers[version]:
            del self.followers[version]
            if version in self.definitions and self.definitions[version].is_copied:
                self.forget(self.shared, self.definitions, version)

    def detach(self, root_id: str) -> Detached:
        root = self.tasks[root_id]
        tasks, definition = root.tree(), self.definitions.get(root.run.version) if root.run else None
        self.finished.pop(root_id, None)
        del self.roots[root_id]
        for task in tasks:
            del self.tasks[task.id]
            self.size -= task.size
        if root.run:
            self.unfollow(root.run.version)
        return Detached(tasks, [self.timers.drop_task(task.id) for task in tasks], definition)

    def attach(self, tree: Detached) -> None:
        root = tree.tasks[0]
        self.roots[root.id] = None
        for task, timers in zip(tree.tasks, tree.timers, strict=True):
            self.tasks[task.id] = task
            self.size += task.size
            for (kind, name), (due, agent) in timers.items():
                self.timers.set(task.id, kind, name, due, agent)
        if root.ended:
            self.finished[root.id] = None
        if root.run:
            self.followers[root.run.version] += 1
        if tree.definition:
            self.define(tree.definition)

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

    def keep_latest(self, table: dict[Key, Record], key: Key, record: Record, most: int) -> None:
        """For a table of the space's that drops its oldest records."""
        if key in table:
            self.forget(self.shared, table, key)
        self.keep(self.shared, table, key, record)
        while len(table) > most:
            self.forget(self.shared, table, next(iter(table)))

    def forget(self, scope: Scope, table: dict[Key, Record], key: Key) -> Record:
        old = table.pop(key)
        by = old.weight()
        scope.size -= by
        self.size -= by
        return old
