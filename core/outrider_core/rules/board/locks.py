"""Leases on keys. The queue is fair because a freed lock goes to its first waiter before any other call runs."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import locks_pb2 as pb
from outrider.v1.board_pb2 import Fence
from outrider_core.rules.shared import Call, Park, Refuse, inputs, quoted, trace
from outrider_core.rules.shared.paging import page, weighed
from outrider_core.state.events import Lease, LeaseEnded
from outrider_core.state.waits import Blocker
from outrider_core.state.world import Scope, Task

DEFAULT_TTL = 30.0


def acquire_lock(call: Call, request: pb.AcquireLockRequest, response: pb.AcquireLockResponse) -> None:
    key = inputs.name(call, "key", request.key)
    ttl = inputs.seconds("ttl_seconds", request.ttl_seconds) or DEFAULT_TTL
    scope = call.writable_scope()
    if lease := scope.leases.get(key):
        if call.may_wait:
            raise Park(("lock", scope.id, key), blocker=Blocker("lock", scope.id, key), exhausted=True)
        raise _locked(call, lease)
    call.require_room(len(key))
    response.token = call.next_number()
    due = call.world.clock_of(call.agent) + ttl
    call.emit(Lease(scope.id, key, call.agent, call.handle, response.token, ttl, due, call.agent_task))


def renew_lock(call: Call, request: pb.RenewLockRequest, response: pb.RenewLockResponse) -> None:
    lease = _held(call, call.scope(), request.key, request.token)
    call.emit(replace(lease, due=call.world.clock_of(lease.agent) + lease.ttl))


def release_lock(call: Call, request: pb.ReleaseLockRequest, response: pb.ReleaseLockResponse) -> None:
    lease = _held(call, call.scope(), request.key, request.token)
    call.emit(LeaseEnded(lease.task, lease.key))


def break_lock(call: Call, request: pb.BreakLockRequest, response: pb.BreakLockResponse) -> None:
    scope = call.scope()
    if lease := scope.leases.get(inputs.name(call, "key", request.key)):
        response.broken.CopyFrom(_describe(call, lease))
        call.emit(LeaseEnded(lease.task, lease.key))
        if isinstance(scope, Task):
            trace.note(call, scope, "lock_broken", f"{quoted(lease.agent)} lost {quoted(lease.key)}", call.agent)


def list_locks(call: Call, request: pb.ListLocksRequest, response: pb.ListLocksResponse) -> None:
    scope, after = call.scope(), request.after_key
    found = (scope.leases[key] for key in sorted(scope.leases) if key > after)
    leases, response.more = page(weighed(found), request.page_size)
    for lease in leases:
        lock = _describe(call, lease)
        for waiter in call.world.waits.by_topic.get(("lock", scope.id, lease.key), ()):
            lock.waiters.append(waiter.agent)
            lock.waiter_tasks.append(waiter.agent_task)
        response.locks.append(lock)


def expire(call: Call, task_id: str, key: str) -> None:
    call.emit(LeaseEnded(task_id, key))


def require_unlocked(call: Call, scope: Scope, keys: Iterable[str], fences: Sequence[Fence]) -> None:
    """Every lease that the writer relies on must still be its own, and no other may cover what it writes."""
    inputs.count(call, "fences", len(fences))
    own = {_held(call, scope, fence.key, fence.token).key for fence in fences}
    for key in keys:
        if key in scope.leases and key not in own:
            raise _locked(call, scope.leases[key])


def _held(call: Call, scope: Scope, key: str, token: int) -> Lease:
    lease = scope.leases.get(inputs.name(call, "key", key))
    if lease and lease.token == token:
        return lease
    message = f"the lock on {quoted(key)} with token {token} has lapsed or was broken"
    if lease is None:
        raise Refuse(common.REASON_LOCK_LOST, message, key=key)
    message += f"; {quoted(lease.agent)} holds it now"
    raise Refuse(common.REASON_LOCK_LOST, message, key=key, lock=_describe(call, lease))


def _locked(call: Call, lease: Lease) -> Refuse:
    lock = _describe(call, lease)
    holder = quoted(lease.agent) if lease.agent else "a caller without a name"
    message = f"{quoted(lease.key)} is locked by {holder}, whose lease has {lock.expires_in:.1f} s left"
    return Refuse(common.REASON_LOCKED, message, key=lease.key, lock=lock)


def _describe(call: Call, lease: Lease) -> common.Lease:
    left = max(lease.due - call.world.clock_of(lease.agent), 0.0)
    return common.Lease(
        key=lease.key, holder=lease.agent, token=lease.token, expires_in=left, holder_task=lease.agent_task
    )
