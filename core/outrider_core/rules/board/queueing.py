"""What keeps a request from a lock: a lease that overlaps it, or an earlier wait for a tree or for several keys.

Requests for one key queue under that key, and need no look at each other. The others share the board's queue, with
any request for one key that they hold up. Later requests let them go first, or a busy tree could never be locked.
"""

from collections.abc import Iterator

from outrider_core.state.events import Lease
from outrider_core.state.waits import Topic, Waiter, Wanted
from outrider_core.state.world import Scope, World


def leases_over(scope: Scope, wanted: Wanted) -> Iterator[Lease]:
    if index := scope.lease_index:
        for key in wanted.keys:
            yield from index.overlapping(key, wanted.is_prefix)


def overlap(one: Wanted, other: Wanted) -> bool:
    return _covers_any(one, other.keys) or _covers_any(other, one.keys)


def _covers_any(wanted: Wanted, keys: tuple[str, ...]) -> bool:
    if wanted.is_prefix:
        return any(key.startswith(wanted.keys) for key in keys)
    return not set(wanted.keys).isdisjoint(keys)


def waiters_ahead(
    world: World, scope: Scope, wanted: Wanted, arrival: int, agent: str, handle: str
) -> Iterator[Waiter]:
    """`arrival` is 0 for a new request. It does not queue behind one that waits for the caller's own lease."""
    for waiter in world.waits.by_topic.get(("wide", scope.id), ()):
        theirs = waiter.blocker and waiter.blocker.wanted
        if theirs and not 0 < arrival <= waiter.arrival and overlap(wanted, theirs):
            holders = ((lease.agent, lease.handle) for lease in leases_over(scope, theirs))
            if not ((agent or handle) and (agent, handle) in holders):
                yield waiter


def topics_for(scope: Scope, wanted: Wanted, obstacle: Lease | Waiter) -> tuple[Topic, ...]:
    if wanted.is_wide:
        return ("locks", scope.id), ("wide", scope.id)
    is_same_key = isinstance(obstacle, Lease) and obstacle.key == wanted.keys[0]
    return (("lock", scope.id, wanted.keys[0]) if is_same_key else ("locks", scope.id),)


def serve_shared_queue_last(world: World, task_id: str) -> None:
    """A wide request does not look in the keys' own queues, so every key that is freed must serve its queue first."""
    world.waits.touched.pop(("locks", task_id), None)
    world.waits.touch("locks", task_id)


def waiting_for(world: World, scope: Scope, lease: Lease) -> list[Waiter]:
    waits, held = world.waits, Wanted((lease.key,), lease.is_prefix)
    shared = waits.by_topic.get(("locks", scope.id), ())
    others = (it for it in shared if it.blocker and it.blocker.wanted and overlap(held, it.blocker.wanted))
    return sorted((*waits.by_topic.get(("lock", scope.id, lease.key), ()), *others), key=lambda it: it.arrival)
