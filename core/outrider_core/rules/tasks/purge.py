"""Removing a finished task's content, and keeping its totals. The committer then clears the store's files."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as pb
from outrider_core.rules.shared import Call, Invalid, Refuse, quoted, trace
from outrider_core.state import events, snapshot
from outrider_core.state.world import Task, root_of

_REVISION_FIELD = 1  # in every response


def purge_task(call: Call, request: pb.PurgeTaskRequest, response: pb.PurgeTaskResponse) -> None:
    """A repeat purges again, so that every caller who gets a reply knows that the store's files are clean."""
    if request.labels:
        raise Invalid("a call that purges by labels cannot be in a batch; send it by itself")
    root = call.task()
    if root.parent:
        raise Invalid(f"a child's content reaches its parent, so purge the root task {quoted(root.root_id)}")
    if not root.ended:
        message = f"task {quoted(root.id)} is {root.record.state}; finish or cancel it before purging it"
        raise Refuse(common.REASON_CONFLICT, message)
    tree = root.tree()
    ids = {task.id.encode() for task in tree}
    for receipt in [receipt for receipt in call.world.receipts.values() if _may_quote(receipt, root, ids)]:
        call.emit(replace(receipt, reply=b""))  # the receipt stays, so that a retry does not run again
    totals = [record for task in tree for record in _totals(call, task, request.remove_labels)]
    if request.remove_labels:
        _report_without_labels(call, tree)
    call.emit(events.Purged(root.id, events.encode(totals)))
    trace.note(call, call.task(), "purged", "its content was removed")


def _report_without_labels(call: Call, tree: list[Task]) -> None:
    for task in tree:
        if task.labels and (lines := snapshot.hourly(task).lines):
            undone = tuple((hour, agent, model, -tokens, -cost) for hour, agent, model, tokens, cost in lines)
            call.emit(events.Unreported(task.labels, undone))
            call.emit(events.Unreported((), lines))
    call.report_usage()


def _totals(call: Call, task: Task, drops_labels: bool) -> Iterator[events.Event]:
    """Lists what stays, so that a kind of record added later is removed unless it is named here."""
    yield replace(task.record, note="", exports=b"", purged=True, labels={} if drops_labels else task.record.labels)
    yield snapshot.hourly(task)
    yield from (events.Spent(task.id, *line) for line in task.budget.lines())
    yield from task.holds.values()  # a late settlement still corrects the totals
    yield from (replace(tally, message="") for tally in task.tallies.values())
    if run := task.run:
        yield call.world.definitions[run.version]
        yield events.Run(task.id, run.workflow, run.version, run.stage, b"{}", run.visits, steps=run.steps)


def _may_quote(receipt: events.Receipt, root: Task, ids: set[bytes]) -> bool:
    """Whether a reply may hold the task's content. A lane's names no task, so any text since it opened counts."""
    fields: Any = UnknownFieldSet(Empty.FromString(receipt.reply))  # a receipt does not say which response it is
    if not any(isinstance(field.data, bytes) and field.data not in ids for field in fields):
        return False
    if any(field.field_number == _REVISION_FIELD and field.data < root.record.number for field in fields):
        return False
    kind, _, rest = receipt.key.partition(" ")
    if kind == "lane":
        return True
    length, _, names = rest.split(" ", 2)
    # Claimed steps and deadlocks quote a task to callers outside it, and name it when they do.
    return root_of(names[: int(length)]) == root.id or any(_as_field(id) in receipt.reply for id in ids)


def _as_field(text: bytes) -> bytes:
    """An id as protobuf encodes it, with its length in front, so that a short one does not match in other text."""
    return pb.TaskStatus(id=text.decode()).SerializeToString()[1:]
