"""A space with a clock that the test moves, and no server."""

from outrider_core.engine.dispatch import command_of
from outrider_core.engine.operations import OPERATIONS
from outrider_core.engine.space import Lookup, Space
from outrider_core.settings import Settings
from outrider_server.runtime.prices import BuiltInPrices


class Harness:
    """`harness.put(key=..., json=...)` applies that operation, commits, and returns its response or its Waiter."""

    def __init__(self, settings=None):
        self.settings = settings or Settings()
        self.space = Space("default", self.settings, prices=BuiltInPrices())
        self.wall = 1_800_000_000.0
        self.journal = []
        self.archive, self.amendments = {}, {}
        self.advance(0)

    def __getattr__(self, name):
        operation = OPERATIONS[name]

        def apply(**fields):
            command = command_of(operation, operation.request_type(**fields))
            rows = self.space.missing([command])
            summaries = sorted(((row.number, row.status) for row in self.archive.values()), reverse=True)
            trees = {root: self.records_of(root) for root in rows}
            try:
                return self.space.apply(command, Lookup(trees, summaries if name == "list_tasks" else None))
            finally:
                self.commit()

        return apply

    def advance(self, seconds):
        self.wall += seconds
        self.space.tick(seconds, self.wall)
        self.commit()

    def commit(self):
        self.journal.append(commit := self.space.take_commit())
        for row in commit.archived:
            old, _ = self.archive.pop(row.id, None), self.amendments.pop(row.id, None)
            if row.is_amendment:
                self.archive[row.id], self.amendments[row.id] = old._replace(status=row.status), row.records
            elif row.records:
                self.archive[row.id] = row
        self.space.committed()

    def records_of(self, root):
        return (self.archive[root].records, self.amendments.get(root, b"")) if root in self.archive else None

    def replayed(self):
        """A new space, recovered from the journal."""
        space = Space("default", self.settings)
        for commit in self.journal:
            space.replay(commit.events, commit.revision, commit.clock)
        space.tick(0, self.wall)
        return space

    def restored(self):
        """A new space, recovered from a checkpoint."""
        space, world = Space("default", self.settings), self.space.world
        for chunk in self.space.checkpoint(4096):
            space.restore(chunk, world.revision, world.now)
        space.tick(0, self.wall)
        return space
