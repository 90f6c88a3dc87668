"""Finished and idle tasks leave memory, and come back for as long as a call needs them.

A root and its descendants make one row. A call that names one has it thawed, and runs its ordinary handler. Then:

- If nothing changed, the tree is set aside again, and nothing is stored.
- If a finished tree changed and is still finished, the events amend its row, and stay out of the journal.
- Otherwise the tree is live again: the journal gets its records, and the row goes.

A large tree that is set aside is kept decoded for a while, so that a call on it costs what one on a live task does.
"""

import math
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

from outrider_core.engine import shelving
from outrider_core.rules.shared.call import SpaceContext
from outrider_core.rules.tasks import status
from outrider_core.state import events, snapshot
from outrider_core.state.appliers import apply_all
from outrider_core.state.world import Detached, Task, root_of

# A tree's records, and the events that have amended them since, which may be empty.
Records = tuple[bytes, bytes]

_LARGE_BYTES = 32 * 1024
_KEPT_SECONDS = 300.0


class ArchivedTask(NamedTuple):
    """A root task with its descendants. Without `records`, the task is live again and leaves the archive."""

    id: str
    number: int
    ended_at: float  # infinite if it is unfinished
    status: bytes
    records: bytes | None
    # Its content has just been removed, and older copies must leave the store's files.
    purged: bool = False
    due: float = 0.0  # if it is unfinished: its first timer
    # `records` are all of its amendments, and the row's own records stay as they are.
    is_amendment: bool = False


class Thawed(NamedTuple):
    records: Records
    was_finished: bool
    since: float  # when it was decoded


class _Kept(NamedTuple):
    tree: Detached
    thawed: Thawed
    size: int


class Archive:
    def __init__(self, space: SpaceContext) -> None:
        self._space = space
        # Rows for the next commit, and for the commit in flight. The store has neither yet, so they are read here.
        self.unsaved: dict[str, ArchivedTask] = {}
        self.saving: dict[str, ArchivedTask] = {}
        # What the server looked up for the present request; None where the store has no such task.
        self.found: Mapping[str, Records | None] = {}
        self.next_due = math.inf  # no timer of an archived task is due before this
        self._kept: OrderedDict[str, _Kept] = OrderedDict()  # the one used longest ago comes first

    def knows(self, root_id: str) -> bool:
        return root_id in self._space.world.tasks or root_id in self._kept or self._is_pending(root_id)

    def _is_pending(self, root_id: str) -> bool:
        return root_id in self.unsaved or root_id in self.saving

    def thaw(self, root_id: str) -> Thawed | None:
        """Loads a tree without journalling that yet, since most calls on one only read."""
        world = self._space.world
        if kept := self._kept.pop(root_id, None):
            world.attach(kept.tree)
            return kept.thawed
        row = self.unsaved.get(root_id) or self.saving.get(root_id)
        records = (row.records, b"") if row and row.records else None if row else self.found.get(root_id)
        if records is None:
            return None
        apply_all(world, map(events.Thawed, filter(None, records)))
        return Thawed(records, world.tasks[root_id].ended, world.now)

    def put_back(self, root_id: str, thawed: Thawed, journal_mark: int, is_awaited: bool = False) -> None:
        """`journal_mark` is where the events since the thaw begin. A tree that a call waits on must stay."""
        journal, root = self._space.events, self._space.world.tasks[root_id]
        own = [event for event in journal[journal_mark:] if _root_named_by(event) == root_id]
        is_purged = any(isinstance(event, events.Purged) for event in own)
        if not (own or is_awaited):
            self._set_aside(root, thawed)
        elif thawed.was_finished and root.ended and not is_purged and not _needs_the_journal(own):
            journal[journal_mark:] = [event for event in journal[journal_mark:] if _root_named_by(event) != root_id]
            self._amend(root, thawed, own)
        else:
            journal[journal_mark:journal_mark] = map(events.Thawed, filter(None, thawed.records))
            self._save(ArchivedTask(root_id, 0, 0.0, b"", None, is_purged))  # `sweep` fills in one that has ended

    def _amend(self, root: Task, thawed: Thawed, own: list[events.Event]) -> None:
        """The journal will not hold this spending, so it is reported in the same commit."""
        self._space.own_call().report_usage()
        records, amendments = thawed.records[0], events.joined(thawed.records[1], events.encode(own))
        unsaved = self.unsaved.get(root.id)
        if len(records) < max(_LARGE_BYTES, 8 * len(amendments)) or (unsaved and not unsaved.is_amendment):
            records, amendments = snapshot.encode_tree(self._space.world, root), b""
        self._save(self._row(root, amendments or records)._replace(is_amendment=bool(amendments)))
        self._set_aside(root, thawed._replace(records=(records, amendments)))

    def _set_aside(self, root: Task, thawed: Thawed) -> None:
        world = self._space.world
        if len(thawed.records[0]) < _LARGE_BYTES:
            apply_all(world, [events.Archived(root.id)])
        else:
            tree = world.detach(root.id)
            self._kept[root.id] = _Kept(tree, thawed, sum(task.size for task in tree.tasks))

    def _row(self, root: Task, records: bytes) -> ArchivedTask:
        summary = status.describe(self._space.own_call(), root).SerializeToString()
        if root.ended:
            return ArchivedTask(root.id, root.record.number, root.record.ended_at, summary, records)
        due = shelving.first_due(self._space.world, root)
        self.next_due = min(self.next_due, due)
        return ArchivedTask(root.id, root.record.number, math.inf, summary, records, due=due)

    def _save(self, row: ArchivedTask) -> None:
        replaced = self.unsaved.get(row.id)
        self.unsaved[row.id] = row._replace(purged=True) if replaced and replaced.purged else row

    def sweep(self) -> None:
        world = self._space.world
        for root_id in list(world.finished):
            root = world.tasks[root_id]
            self._set_aside(root, Thawed((self._store(root), b""), True, world.now))

    def shelve_idle(self, most: int) -> int:
        """Considers at most `most` root tasks, and returns how many left memory."""
        count = 0
        for root in shelving.idle_roots(self._space, most):
            self._store(root)
            apply_all(self._space.world, [events.Archived(root.id)])
            count += 1
        return count

    def _store(self, root: Task) -> bytes:
        """Journals `Archived` without applying it, so the caller must take the tree out of the world itself."""
        self._save(self._row(root, records := snapshot.encode_tree(self._space.world, root)))
        self._space.events.append(events.Archived(root.id))
        return records

    def let_go(self) -> None:
        """Drops decoded trees. Only between requests, since the server looks up just what is not known here."""
        if not self._kept:
            return
        limits, now = self._space.settings.limits, self._space.world.now
        excess = sum(kept.size for kept in self._kept.values()) - limits.space_bytes // 2
        for place, (root_id, kept) in enumerate(list(self._kept.items()), 1 - len(self._kept)):
            is_old = now - kept.thawed.since > min(_KEPT_SECONDS, limits.retention / 2)
            if (is_old or (excess > 0 and place < 0)) and not self._is_pending(root_id):
                excess -= self._kept.pop(root_id).size
                for task in kept.tree.tasks:
                    task.children.clear()


def _root_named_by(event: events.Event) -> str:
    return root_of(event.id if isinstance(event, events.TaskRecord) else getattr(event, "task", ""))


def _needs_the_journal(own: list[events.Event]) -> bool:
    """A retried task may have finished again within the one call, and watchers learn of an expiry from the journal."""
    return any(isinstance(event, events.TaskRecord | events.Written) for event in own)
