"""The handlers that open, finish and cancel tasks. `lifecycle` makes the changes."""

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as pb
from outrider_core.rules.board import board
from outrider_core.rules.shared import Call, Invalid, Refuse, inputs, quoted, stops, trace
from outrider_core.rules.shared.call import halted
from outrider_core.rules.tasks import lifecycle, watchdog
from outrider_core.state.events import RECORD_OVERHEAD
from outrider_core.state.world import Task


def open_task(call: Call, request: pb.OpenTaskRequest, response: pb.OpenTaskResponse) -> None:
    name = lifecycle.task_name(call, "a task's name", request.name)
    limits, seconds = inputs.amounts("limits", request.limits)
    labels = inputs.labels(call, request.labels)
    inputs.count(call, "inputs", len(request.inputs_json))
    entries = {
        inputs.name(call, "an input's key", key): inputs.json(call, f"input {quoted(key)}", text)
        for key, text in sorted(request.inputs_json.items())
    }
    task_id = f"{call.task_id}/{name}" if call.task_id else name
    if task_id in call.world.tasks:
        if request.revive:
            watchdog.revive(call, call.world.tasks[task_id])
        response.id = task_id
        return
    parent = call.running_task() if call.task_id else None
    profile_name = request.profile or (parent.record.profile if parent else "default")
    profile = lifecycle.find_profile(call, profile_name) if request.profile or not parent else None
    record = lifecycle.new_record(call, task_id, profile_name, profile, limits, seconds, labels)
    if parent and request.shadow:
        raise Invalid("shadow is only for a root task; a child takes it from its parent")
    if request.shadow or (parent and parent.record.shadow):
        record = replace(record, shadow=True)
    if request.HasField("max_depth"):
        record = replace(record, max_depth=request.max_depth)
    if request.HasField("max_descendants"):
        record = replace(record, max_descendants=request.max_descendants)
    call.require_room(record.weight() + sum(len(key) + len(text) + RECORD_OVERHEAD for key, text in entries.items()))
    if parent:
        _require_room_for_child(call, parent)
        record = replace(record, opener=call.agent)
        trace.note(call, parent, "child_opened", f"opened child task {quoted(name)}", call.agent, child=task_id)
    task = lifecycle.create(call, record)
    for key, value in entries.items():
        board.write(call, task, key, value, True, task.record.number, "")
    response.id = task_id
    response.created = True


def _require_room_for_child(call: Call, parent: Task) -> None:
    shadowed: list[common.Refusal] = []
    for depth, ancestor in enumerate(parent.lineage(), start=1):
        for reason, name, cap, needed in (
            (common.REASON_DEPTH_LIMIT, "max_depth", ancestor.record.max_depth, depth),
            (
                common.REASON_DESCENDANT_LIMIT,
                "max_descendants",
                ancestor.record.max_descendants,
                ancestor.descendants + 1,
            ),
        ):
            if cap is not None and needed > cap:
                message = (
                    f"task {quoted(ancestor.id)} has {name} {cap:,}, and this child would make it {needed:,}; "
                    f"set a higher {name} when opening such a task, or in its profile"
                )
                limit = common.Limit(name=name, value=cap, requested=needed, used=needed - 1, task=ancestor.id)
                stops.enforce(call, parent, Refuse(reason, message, limit=limit), shadowed, ancestor)
    stops.record_shadowed(call, parent, shadowed)


def finish_task(call: Call, request: pb.FinishTaskRequest, response: pb.FinishTaskResponse) -> None:
    exports = inputs.json(call, "exports", request.exports_json) if request.exports_json else b""
    task = call.task()
    if task.record.state == "done" and exports in (b"", task.record.exports):
        return
    if task.ended:
        raise halted(task)
    lifecycle.end(call, task, "done", "", call.agent, exports)


def cancel_task(call: Call, request: pb.CancelTaskRequest, response: pb.CancelTaskResponse) -> None:
    if request.labels:
        raise Invalid("a call that cancels by labels cannot be in a batch; send it by itself")
    if call.task().record.state != "cancelled":
        lifecycle.end(call, call.unended_task(), "cancelled", request.note, call.agent)
