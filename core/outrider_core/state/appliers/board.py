from outrider_core.state.appliers.registry import applies
from outrider_core.state.events import Erased, ErasedThrough, Lease, LeaseEnded, Written
from outrider_core.state.leases import LeaseIndex
from outrider_core.state.timers import Timer
from outrider_core.state.world import World


@applies(Written)
def written(world: World, event: Written) -> None:
    task, key, due = event.task, event.key, event.due
    scope = world.tasks[task] if task else world.shared
    board = scope.board
    previous = board.latest(key)
    if due or (previous is not None and previous.due):
        world.timers.set(task, Timer.ENTRY, key, due)
    before = board.size
    entry = board.write(
        key, event.value, event.is_json, event.version, event.writer, event.written_at, due, event.keep, event.is_cut
    )
    if event.writer_task:
        entry.writer_task = event.writer_task
    if grown := board.size - before:
        world.grow(scope, grown)
    if not world.restoring:
        world.feed.append(entry)
        if world.waits.watched_lengths:
            world.waits.touch_key(task, key)


@applies(Erased)
def erased(world: World, event: Erased) -> None:
    scope = world.scope(event.task)
    before = scope.board.size
    scope.board.erase(event.key)
    world.grow(scope, scope.board.size - before)
    world.timers.set(event.task, Timer.ENTRY, event.key, 0)


@applies(ErasedThrough)
def erased_through(world: World, event: ErasedThrough) -> None:
    world.scope(event.task).board.erased_through = event.version


@applies(Lease)
def leased(world: World, lease: Lease) -> None:
    scope = world.scope(lease.task)
    if world.keep(scope, scope.leases, lease.key, lease) is None:
        scope.lease_index = scope.lease_index or LeaseIndex(scope.leases)
        scope.lease_index.add(lease)
    world.timers.set(lease.task, Timer.LEASE, lease.key, lease.due, lease.agent)


@applies(LeaseEnded)
def lease_ended(world: World, event: LeaseEnded) -> None:
    scope = world.scope(event.task)
    assert scope.lease_index
    scope.lease_index.remove(world.forget(scope, scope.leases, event.key))
    if not scope.leases:
        scope.lease_index = None
    world.timers.set(event.task, Timer.LEASE, event.key, 0)
    world.waits.touch("lock", event.task, event.key)
    world.waits.touch("locks", event.task)
