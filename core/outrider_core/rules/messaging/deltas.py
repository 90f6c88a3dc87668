"""What an agent has not seen: its unread mail, and the keys that others have changed."""

from outrider.v1 import gateway_pb2 as pb
from outrider_core.native.board import Entry
from outrider_core.rules.board import board
from outrider_core.rules.messaging import mail
from outrider_core.rules.shared import Call
from outrider_core.rules.shared.paging import PAGE_BYTES, page, weighed
from outrider_core.state.events import Acknowledged, Cursor
from outrider_core.state.world import Task

# Both versions of a key must fit one reply.
_PAIR_BYTES = 5 * PAGE_BYTES // 2


def take_delta(call: Call, request: pb.TakeDeltaRequest, response: pb.TakeDeltaResponse) -> None:
    agent, task = call.require_agent(), call.task()
    box = task.mailboxes.get(agent)
    unread, response.more = page(weighed(box.queued())) if box else ([], False)
    for message in unread:
        assert box
        mail.fill_message(out := response.messages.add(), box, message)
        out.deliveries += 1
        call.emit(Acknowledged(task.id, agent, message.sequence))
    if response.more or sum(message.weight() for message in unread) > PAGE_BYTES // 4:
        response.more = True
    else:
        _take_changes(call, task, response)


def _take_changes(call: Call, task: Task, response: pb.TakeDeltaResponse) -> None:
    cursor = task.cursors.get(call.agent) or Cursor(task.id, call.agent, 0)
    unseen = sorted(
        (entry for entry in task.board.capture() if entry.writer != call.agent and _is_after(entry, cursor)),
        key=lambda entry: (entry.version, entry.key),
    )
    pairs = ((entry, _last_seen(entry, cursor)) for entry in unseen)
    changes, response.more = page((pair, sum(entry.weight for entry in pair if entry)) for pair in pairs)
    for entry, seen in changes:
        if entry.value is None and (seen.value is None if seen else not cursor.revision):
            continue  # the key was created and deleted since the agent last read
        change = response.changes.add()
        board.fill_entry(call, change.entry, entry)
        if seen and seen.value is not None and entry.weight + seen.weight <= _PAIR_BYTES:
            board.fill_entry(call, change.seen, seen)
    if response.more:
        last = changes[-1][0]
        call.emit(Cursor(task.id, call.agent, last.version, last.key, cursor.base))
    elif changes or cursor.key:
        call.emit(Cursor(task.id, call.agent, call.world.revision, "", call.world.revision))


def _is_after(entry: Entry, cursor: Cursor) -> bool:
    return entry.version > cursor.revision or (entry.version == cursor.revision and "" < cursor.key < entry.key)


def _last_seen(entry: Entry, cursor: Cursor) -> Entry | None:
    for older in board.versions(entry.older):
        if older.writer == cursor.agent or older.version <= cursor.base:
            return older
        if older.version <= cursor.revision:
            break  # the agent may not have seen this version, and a diff against the wrong one misleads
    return None
