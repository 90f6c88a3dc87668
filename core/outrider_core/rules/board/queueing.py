"""What keeps a request from a lock: a lease that overlaps it, or an earlier wait for a tree or for several keys.

Requests for one key queue under that key, and need no look at each other. The others share the board's queue, with
any request for one key that they hold up. Later requests let them go first, or a busy tree could never be locked.
"""

from collections.abc import Iterator

from outrider_core.state.events import Lease
from outrider_core.state.waits import Topic, Waiter, Wanted
from outrider_core.state.world import Scope, World


def leases_over(scope: Scope, wanted: Wanted) -> Iterator[Lease]:
    for key in wanted.keys if scope.lease_index else ():
        assert scope.lease_index
        yield from scope.lease_index.overlapping(key, wanted.is_prefix)


def overlap(one: Wanted, other: Wanted) -> bool:
    return any(
        ours == theirs or (one.is_prefix and theirs.startswith(ours)) or (other.is_prefix and ours.startswith(theirs))
        for ours in one.keys
        for theirs in other.keys
    )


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


def waiting_for(world: World, scope: Scope, lease: Lease) -> list[Waiter]:
    waits, held = world.waits, Wanted((lease.key,), lease.is_prefix)
    shared = waits.by_topic.get(("locks", scope.id), ())
    others = (it for it in shared if it.blocker and it.blocker.wanted and overlap(held, it.blocker.wanted))
    return sorted((*waits.by_topic.get(("lock", scope.id, lease.key), ()), *others), key=lambda it: it.arrival)
