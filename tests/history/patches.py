"""Changes made to a sidecar before it starts: conditions that it must survive, and bugs that must be caught."""

import asyncio
import itertools
import re

from outrider_core.engine.space import Space
from outrider_core.rules.board import locks
from outrider_core.rules.workflows import steps
from outrider_core.state.events import Receipt
from outrider_server.cluster.member import Member
from outrider_server.runtime import checkpointer, committer, upkeep
from outrider_server.stores.postgres import store as postgres
from outrider_server.stores.sqlite import layout
from outrider_server.stores.sqlite.store import SqliteStore


def slow_disk():
    """Widens the moments at which a kill hurts: applied but not stored, and stored but not answered."""

    def slowed(append):
        async def slowly(*arguments):
            await asyncio.sleep(0.004)
            await append(*arguments)
            await asyncio.sleep(0.004)

        return slowly

    for store in (SqliteStore, postgres.PostgresStore):
        store.append = slowed(store.append)


def frequent_checkpoints():
    capture_if_due, commits = checkpointer.Checkpointer.capture_if_due, itertools.count()

    def every_few_commits(self, commit_bytes):
        self.asked |= next(commits) % 20 == 0
        return capture_if_due(self, commit_bytes)

    checkpointer.CHUNK_BYTES = 4096
    checkpointer.Checkpointer.capture_if_due = every_few_commits


def frequent_rewrites():
    """The store's file is copied and swapped all the time, as it is after a purge."""
    SqliteStore.tidy, upkeep.UPKEEP_SECONDS = SqliteStore._rebuild, 0.02


def commit_not_synced():
    configure = layout.configure

    def syncing_only_checkpoints(db):
        configure(db)
        db.execute("PRAGMA synchronous = NORMAL")

    layout.configure = syncing_only_checkpoints


def no_heartbeat():
    """As if frozen for its peers' purposes, while it goes on answering."""

    async def never(_):
        await asyncio.Future()

    Member.run = never


def owner_fence_removed():
    def unguarded(statement):
        return re.sub(
            r"epoch = \$2 AND owner = \$3 AND head = \S+( - 1)?", "$2::bigint + $4::bigint > -1 AND $3 > ''", statement
        )

    postgres._APPEND, postgres._CONFIRM = unguarded(postgres._APPEND), unguarded(postgres._CONFIRM)


def read_not_fenced():
    async def trusting(*_):
        pass

    postgres.PostgresStore.confirm = trusting


def reply_before_commit():
    async def at_once(_):
        pass

    committer.Committer.until_committed = at_once


def dedupe_not_stored():
    take_commit = Space.take_commit

    def without_receipts(space):
        space._context.events = [event for event in space._context.events if not isinstance(event, Receipt)]
        return take_commit(space)

    Space.take_commit = without_receipts


def lock_fence_removed():
    require_unlocked = locks.require_unlocked
    locks.require_unlocked = lambda call, scope, keys, fences: fences or require_unlocked(call, scope, keys, fences)


def step_fence_removed():
    leased = steps._leased

    def with_any_token(call, step_id, token):
        step = call.task().steps.get(step_id)
        return leased(call, step_id, step.token if step else token)

    steps._leased = with_any_token
