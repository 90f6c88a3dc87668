"""The blackboard: compare-and-set, transactions, listing, watching, history and TTLs."""

from collections.abc import Iterable, Iterator

from outrider.v1 import board_pb2 as pb
from outrider.v1 import common_pb2 as common
from outrider_core.native.board import Entry
from outrider_core.rules.board import locks
from outrider_core.rules.shared import Call, Invalid, Park, Refuse, inputs, over_limit, progress, quoted
from outrider_core.rules.shared.paging import PAGE_BYTES, page, require_one_reply
from outrider_core.state.events import Erased, Written
from outrider_core.state.world import FEED_BYTES, Scope, Task

# How long the space's board remembers a deleted key's history. A task's board keeps it for deltas.
DELETION_KEPT_SECONDS = 3600.0


def get(call: Call, request: pb.GetRequest, response: pb.GetResponse) -> None:
    if entry := call.scope().board.get(inputs.name(call, "key", request.key)):
        fill_entry(call, response.entry, entry)


def put(call: Call, request: pb.PutRequest, response: pb.PutResponse) -> None:
    key = inputs.name(call, "key", request.key)
    value, is_json = _value(call, request)
    ttl = request.ttl_seconds and inputs.seconds("ttl_seconds", request.ttl_seconds)
    scope = call.writable_scope()
    if scope.leases or request.fences:
        locks.require_unlocked(call, scope, [key], request.fences)
    if not (request.overwrite or scope.board.matches(key, request.if_version)):
        raise _conflict(call, scope, key, request.if_version)
    _require_room(call, scope, ((key, value),), request.request_id)
    response.version = version = call.next_number()
    response.written_at = call.space.wall
    write(call, scope, key, value, is_json, version, call.agent, ttl)


def delete(call: Call, request: pb.DeleteRequest, response: pb.DeleteResponse) -> None:
    key = inputs.name(call, "key", request.key)
    scope = call.writable_scope()
    locks.require_unlocked(call, scope, [key], request.fences)
    if not (request.overwrite or scope.board.matches(key, request.if_version)):
        raise _conflict(call, scope, key, request.if_version)
    if scope.board.get(key):
        write(call, scope, key, None, False, call.next_number(), call.agent)
        response.deleted = True


def transact(call: Call, request: pb.TransactRequest, response: pb.TransactResponse) -> None:
    inputs.count(call, "checks and writes", len(request.checks) + len(request.writes))
    expected = [(inputs.name(call, "key", key), version) for key, version in sorted(request.checks.items())]
    writes: dict[str, tuple[bytes | None, bool, float]] = {}
    for change in request.writes:
        key = inputs.name(call, "key", change.key)
        if key in writes:
            raise Invalid(f"a transaction may write {quoted(key)} only once")
        value, is_json = (None, False) if change.delete else _value(call, change)
        writes[key] = (value, is_json, inputs.seconds("ttl_seconds", change.ttl_seconds))
        if change.HasField("if_version") or not (change.overwrite or key in request.checks):
            expected.append((key, change.if_version))
    values = [(key, value) for key, (value, _, _) in writes.items()]
    _require_watchable(call, values)
    scope = call.writable_scope()
    locks.require_unlocked(call, scope, writes, request.fences)
    for key, version in expected:
        if not scope.board.matches(key, version):
            raise _conflict(call, scope, key, version)
    _require_room(call, scope, values, request.request_id)
    if changes := {key: new for key, new in writes.items() if new[0] is not None or scope.board.get(key)}:
        response.version = call.next_number()
        response.written_at = call.space.wall
        for key, (value, is_json, ttl) in changes.items():
            write(call, scope, key, value, is_json, response.version, call.agent, ttl)


def list_entries(call: Call, request: pb.ListEntriesRequest, response: pb.ListEntriesResponse) -> None:
    found = call.scope().board.scan(request.prefix, request.after_key, request.with_deleted)
    entries, response.more = page(((entry, entry.weight) for entry in found), request.page_size)
    for entry in entries:
        fill_entry(call, response.entries.add(), entry)


def get_history(call: Call, request: pb.GetHistoryRequest, response: pb.GetHistoryResponse) -> None:
    newest = call.scope().board.latest(inputs.name(call, "key", request.key))
    before = request.before_version or call.world.revision + 1
    entries, response.more = page((entry, entry.weight) for entry in versions(newest) if entry.version < before)
    for entry in entries:
        fill_entry(call, response.entries.add(), entry)


def watch(call: Call, request: pb.WatchRequest, response: pb.WatchResponse) -> None:
    world, scope = call.world, call.scope()
    prefix = inputs.optional_name(call, "prefix", request.prefix)
    if not request.HasField("after_revision"):
        request.after_revision = world.revision
    if request.after_revision > world.revision:
        raise Invalid(f"after_revision is {request.after_revision}, but the space has only reached {world.revision}")
    if request.after_revision in world.skipped:
        message = f"revision {request.after_revision} was lost when the store was rewound; list the keys again"
        raise Refuse(common.REASON_WATCH_EXPIRED, message)
    after = max(request.after_revision, call.news_after)
    feed = world.feed if after >= world.feed.floor else scope.board.recall(after, prefix, FEED_BYTES)
    if feed is None:
        raise Refuse(
            common.REASON_WATCH_EXPIRED,
            f"changes after revision {after} are no longer kept (only those after {world.feed.floor}); "
            "list the keys again and watch from that reply's revision",
        )
    changes, more = feed.since(after, scope.id, prefix, PAGE_BYTES)
    if not changes:
        call.writable_scope()  # an ended task's board will never change
        if call.may_wait:
            raise Park(("board", scope.id, prefix))
    for entry in changes:
        fill_entry(call, response.changes.add(), entry)
    response.next_revision = changes[-1].version if more else world.revision


def expire(call: Call, task_id: str, key: str) -> None:
    scope = call.world.scope(task_id)
    if scope.board.get(key):
        write(call, scope, key, None, False, call.next_number(), "")
    else:
        call.emit(Erased(task_id, key))


def write(
    call: Call, scope: Scope, key: str, value: bytes | None, is_json: bool, version: int, writer: str, ttl: float = 0.0
) -> None:
    keep = 0 if call.is_crowded() else call.limits.history_versions
    if value is None:
        ttl = 0.0 if scope.id else DELETION_KEPT_SECONDS
    due = ttl and call.world.now + ttl
    call.emit(
        Written(scope.id, key, value, is_json, version, writer, call.space.wall, due, keep, False, call.agent_task)
    )
    if value is None and not keep and not scope.id:
        call.emit(Erased(scope.id, key))
    elif value is not None and isinstance(scope, Task):
        progress.note_write(call, scope, writer, key, value)


def versions(entry: Entry | None) -> Iterator[Entry]:
    while entry:
        yield entry
        entry = entry.older


def fill_entry(call: Call, out: common.Entry, entry: Entry) -> None:
    out.key = entry.key
    out.version = entry.version
    out.writer = entry.writer
    out.written_at = entry.written_at
    if entry.writer_task:
        out.writer_task = entry.writer_task
    if (value := entry.value) is None:
        out.deleted = True
        return
    if entry.is_json:
        out.json = value.decode()
    else:
        out.data = value
    if entry.due:
        out.expires_in = max(entry.due - call.world.now, 0.0)


def _value(call: Call, request: pb.PutRequest | pb.Write) -> tuple[bytes, bool]:
    text = request.json
    if text or request.HasField("json"):
        return inputs.json(call, "the value", text), True
    if not request.HasField("data"):
        raise Invalid("a write needs a value: json or data")
    return inputs.value(call, "the value", request.data), False


def _require_watchable(call: Call, writes: Iterable[tuple[str, bytes | None]]) -> None:
    """A watcher gets a transaction whole, so it must fit in a reply."""
    writer = len(call.agent.encode())
    size = sum(len(key.encode()) + writer + len(value or b"") for key, value in writes)
    require_one_reply(call, "the size of the transaction in bytes", size)


def _require_room(call: Call, scope: Scope, writes: Iterable[tuple[str, bytes | None]], request_id: str) -> None:
    grown = added = 0
    for key, value in writes:
        old = scope.board.get(key)
        if old is not None:
            grown += len(value or b"") - len(old.value or b"")
            added -= value is None
        elif value is not None:
            grown += len(key) + len(value)
            added += 1
    # A request_id leaves a receipt, so even a write of the same size grows the space.
    if grown > 0 or (request_id and grown == 0 and added >= 0):
        call.require_room(grown + len(request_id))
    most = call.limits.board_keys
    if added > 0 and most is not None and (keys := scope.board.live_keys + added) > most:
        raise over_limit(common.REASON_QUOTA, "with this write, the number of keys", keys, "limits.board_keys", most)


def _conflict(call: Call, scope: Scope, key: str, expected: int) -> Refuse:
    current = scope.board.get(key)
    if current is None:
        return Refuse(common.REASON_CONFLICT, f"{quoted(key)} is absent, not at version {expected}", key=key)
    by = f", written by {quoted(current.writer)}" if current.writer else ""
    advice = f"not {expected}; read it again" if expected else "so name that version or ask to overwrite it"
    refuse = Refuse(common.REASON_CONFLICT, f"{quoted(key)} is at version {current.version}{by}, {advice}", key=key)
    fill_entry(call, refuse.refusal.current, current)
    return refuse
