"""Finished tasks leave memory, and come back for as long as one call needs them.

`sweep` turns a finished root and its descendants into one row. A call that names one has it thawed, runs its ordinary
handler, and has it put back. The thaw is journalled only if the call changed something.
"""

from collections.abc import Mapping
from typing import NamedTuple

from outrider_core.rules.shared.call import SpaceContext
from outrider_core.rules.tasks import status
from outrider_core.state import events, snapshot
from outrider_core.state.appliers import apply_all


class ArchivedTask(NamedTuple):
    """A root task with its descendants. Without `records`, the task is live again and leaves the archive."""

    id: str
    number: int
    ended_at: float
    status: bytes
    records: bytes | None
    # Its content has just been removed, and older copies must leave the store's files.
    purged: bool = False


class Archive:
    def __init__(self, space: SpaceContext) -> None:
        self._space = space
        # Rows for the next commit, and for the commit in flight. The store has neither yet, so they are read here.
        self.unsaved: dict[str, ArchivedTask] = {}
        self.saving: dict[str, ArchivedTask] = {}
        # What the host looked up for the present request; None where the store has no such task.
        self.found: Mapping[str, bytes | None] = {}

    def knows(self, root_id: str) -> bool:
        return root_id in self._space.world.tasks or root_id in self.unsaved or root_id in self.saving

    def thaw(self, root_id: str) -> events.Thawed | None:
        """Loads a tree without journalling that yet, since most calls on one only read."""
        row = self.unsaved.get(root_id) or self.saving.get(root_id)
        if not (records := row.records if row else self.found.get(root_id)):
            return None
        thawed = events.Thawed(records)
        apply_all(self._space.world, [thawed])
        return thawed

    def put_back(self, root_id: str, thawed: events.Thawed, journal_mark: int, changed: bool) -> None:
        space = self._space
        if not changed:
            apply_all(space.world, [events.Archived(root_id)])
            return
        space.events.insert(journal_mark, thawed)
        purged = any(isinstance(event, events.Purged) for event in space.events[journal_mark:])
        if purged or not space.world.tasks[root_id].ended:
            self._save(ArchivedTask(root_id, 0, 0.0, b"", None, purged))  # `sweep` fills in one that has ended

    def _save(self, row: ArchivedTask) -> None:
        replaced = self.unsaved.get(row.id)
        self.unsaved[row.id] = row._replace(purged=True) if replaced and replaced.purged else row

    def sweep(self) -> None:
        call = self._space.own_call()
        for root_id in list(call.world.finished):
            root = call.world.tasks[root_id]
            summary = status.describe(call, root).SerializeToString()
            self._save(
                ArchivedTask(root_id, root.record.number, root.record.ended_at, summary, snapshot.encode_tree(root))
            )
            call.emit(events.Archived(root_id))
