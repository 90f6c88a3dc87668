"""Leases on keys and prefixes. The queue is fair because a freed lock goes to its first waiter before any new call."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import locks_pb2 as pb
from outrider.v1.board_pb2 import Fence
from outrider_core.rules.board import queueing
from outrider_core.rules.shared import Call, Invalid, Park, Refuse, inputs, quoted, trace
from outrider_core.rules.shared.paging import page, weighed
from outrider_core.state.events import RECORD_OVERHEAD, Lease, LeaseEnded
from outrider_core.state.waits import Blocker, Waiter, Wanted
from outrider_core.state.world import Scope, Task

DEFAULT_TTL = 30.0


def acquire_lock(call: Call, request: pb.AcquireLockRequest, response: pb.AcquireLockResponse) -> None:
    wanted = Wanted(_keys(call, request), request.prefix)
    for before, key in pairwise(sorted(wanted.keys)):
        if key == before or (wanted.is_prefix and key.startswith(before)):
            raise Invalid(f"{quoted(key)} is covered by {quoted(before)} already; name each key once")
    ttl = inputs.seconds("ttl_seconds", request.ttl_seconds) or DEFAULT_TTL
    scope = call.writable_scope()
    ahead = queueing.waiters_ahead(call.world, scope, wanted, call.arrival, call.agent, call.handle)
    if obstacle := next(queueing.leases_over(scope, wanted), None) or next(ahead, None):
        if not call.may_wait:
            raise _locked(call, obstacle) if isinstance(obstacle, Lease) else _queued_for(obstacle, wanted)
        topics = queueing.topics_for(scope, wanted, obstacle)
        key = obstacle.key if isinstance(obstacle, Lease) else wanted.keys[0]
        raise Park(*topics, blocker=Blocker("lock", scope.id, key, wanted), exhausted=topics[0][0] == "lock")
    call.require_room(sum(map(len, wanted.keys)) + RECORD_OVERHEAD * (len(wanted.keys) - 1))
    response.token = token = call.next_number()
    due = call.world.clock_of(call.agent) + ttl
    for key in wanted.keys:
        call.emit(Lease(scope.id, key, call.agent, call.handle, token, ttl, due, call.agent_task, wanted.is_prefix))


def _keys(call: Call, request: pb.AcquireLockRequest | pb.RenewLockRequest | pb.ReleaseLockRequest) -> tuple[str, ...]:
    inputs.count(call, "keys", 1 + len(request.more_keys))
    return tuple(inputs.name(call, "key", key) for key in (request.key, *request.more_keys))


def renew_lock(call: Call, request: pb.RenewLockRequest, response: pb.RenewLockResponse) -> None:
    for lease in [_held(call, call.scope(), key, request.token) for key in _keys(call, request)]:
        call.emit(replace(lease, due=call.world.clock_of(lease.agent) + lease.ttl))


def release_lock(call: Call, request: pb.ReleaseLockRequest, response: pb.ReleaseLockResponse) -> None:
    """If some of the keys were lost, the rest are still released."""
    scope, lost = call.scope(), None
    for key in dict.fromkeys(_keys(call, request)):
        try:
            expire(call, scope.id, _held(call, scope, key, request.token).key)
        except Refuse as refuse:
            lost = lost or refuse
    if lost:
        raise lost


def break_lock(call: Call, request: pb.BreakLockRequest, response: pb.BreakLockResponse) -> None:
    scope = call.scope()
    if lease := scope.leases.get(inputs.name(call, "key", request.key)):
        response.broken.CopyFrom(_describe(call, lease))
        expire(call, lease.task, lease.key)
        if isinstance(scope, Task):
            trace.note(call, scope, "lock_broken", f"{quoted(lease.agent)} lost {quoted(lease.key)}", call.agent)


def list_locks(call: Call, request: pb.ListLocksRequest, response: pb.ListLocksResponse) -> None:
    scope, after = call.scope(), request.after_key
    found = scope.lease_index.after(after) if scope.lease_index else ()
    leases, response.more = page(weighed(found), request.page_size)
    for lease in leases:
        lock = _describe(call, lease)
        for waiter in queueing.waiting_for(call.world, scope, lease):
            lock.waiters.append(waiter.agent)
            lock.waiter_tasks.append(waiter.agent_task)
        response.locks.append(lock)


def expire(call: Call, task_id: str, key: str) -> None:
    """Ends a lease, for any reason."""
    call.emit(LeaseEnded(task_id, key))
    queueing.serve_shared_queue_last(call.world, task_id)


def require_unlocked(call: Call, scope: Scope, keys: Iterable[str], fences: Sequence[Fence]) -> None:
    """Every lease that the writer relies on must still be its own, and no other may cover what it writes."""
    inputs.count(call, "fences", len(fences))
    own = {_held(call, scope, fence.key, fence.token).key for fence in fences}
    if index := scope.lease_index:
        for lease in map(index.covering, keys):
            if lease and lease.key not in own:
                raise _locked(call, lease)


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
    what = f"everything under {quoted(lease.key)}" if lease.is_prefix else quoted(lease.key)
    message = f"{what} is locked by {holder}, whose lease has {lock.expires_in:.1f} s left"
    return Refuse(common.REASON_LOCKED, message, key=lease.key, lock=lock)


def _queued_for(waiter: Waiter, wanted: Wanted) -> Refuse:
    lock = common.Lease(key=wanted.keys[0], holder=waiter.agent, holder_task=waiter.agent_task)
    message = (
        f"{quoted(waiter.agent) if waiter.agent else 'another caller'} is ahead in the queue for {quoted(lock.key)}"
    )
    return Refuse(common.REASON_LOCKED, message, key=lock.key, lock=lock)


def _describe(call: Call, lease: Lease) -> common.Lease:
    left = max(lease.due - call.world.clock_of(lease.agent), 0.0)
    return common.Lease(
        key=lease.key,
        holder=lease.agent,
        token=lease.token,
        expires_in=left,
        holder_task=lease.agent_task,
        prefix=lease.is_prefix,
    )
