"""Changes made to a sidecar before it starts: conditions that it must survive, and bugs that must be caught."""

import asyncio

from outrider_core.rules import locks, steps
from outrider_core.space import Space
from outrider_core.state.events import Receipt
from outrider_server import committer
from outrider_server.stores.sqlite import SqliteStore


def slow_disk():
    """Widens the moments at which a kill hurts: applied but not stored, and stored but not answered."""
    append = SqliteStore.append

    async def slowly(*arguments):
        await asyncio.sleep(0.004)
        await append(*arguments)
        await asyncio.sleep(0.004)

    SqliteStore.append = slowly


def frequent_checkpoints():
    is_due = committer.Committer._checkpoint_is_due

    def every_few_commits(self):
        self._checkpoint_asked |= self.position.sequence % 20 == 0
        return is_due(self)

    committer.CHUNK_BYTES = 4096
    committer.Committer._checkpoint_is_due = every_few_commits


def reply_before_commit():
    async def at_once(_):
        pass

    committer.Committer.settled = at_once


def dedupe_not_stored():
    take_commit = Space.take_commit

    def without_receipts(space):
        space._call.events = [event for event in space._call.events if not isinstance(event, Receipt)]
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
