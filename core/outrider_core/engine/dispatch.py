"""The path of every call: look for its receipt, load its task, run its handler, and stamp the reply's revision."""

from collections.abc import Callable, Iterable
from typing import Any

from outrider.v1 import common_pb2 as common
from outrider.v1.pipeline_pb2 import BatchRequest
from outrider_core.engine import receipts
from outrider_core.engine.archive import Archive, Thawed
from outrider_core.engine.operations import OPERATIONS, TIMERS, Operation
from outrider_core.fastpath.wire import FastCall, scan
from outrider_core.rules.shared import Call, Invalid, Park, Refuse, inputs, over_limit
from outrider_core.rules.shared.call import SpaceContext, Summaries
from outrider_core.rules.tasks import watchdog
from outrider_core.state.world import root_of

# An operation, its request, and the request's task. Reading a message's field is slow enough to do only once.
Command = tuple[Operation, Any, str]
# Given a call, it raises `Forbidden`, or returns the operation to run.
Vet = Callable[[Operation, Any], Operation]

_MOST_NAMES = 4_096


class Forbidden(Invalid):
    """The caller may not make this call. It changed nothing."""


def command_of(operation: Operation, request: Any) -> Command:
    return operation, request, request.task if operation.has_task else ""


def commands_of(batch: BatchRequest, received: bytes, most: int) -> list[Command | FastCall]:
    if (count := len(batch.calls)) > most:
        raise over_limit(common.REASON_TOO_LARGE, "the number of calls", count, "limits.batch_operations", most)
    return [fast or command_at(batch, index) for index, fast in enumerate(scan(received) or [None] * count)]


def command_at(batch: BatchRequest, index: int) -> Command:
    call = batch.calls[index]
    if (name := call.WhichOneof("request")) is None:
        raise Invalid(f"call {index} of the batch is empty, or is one that this sidecar does not know")
    operation, request = OPERATIONS[name], getattr(call, name)
    return operation, request, request.task if operation.has_task else ""


def call_of(
    space: SpaceContext,
    command: Command,
    may_wait: bool = False,
    news_after: int = 0,
    summaries: Summaries = (),
    arrival: int = 0,
) -> Call:
    operation, request, task_id = command
    agent = request.agent if operation.has_agent else ""
    handle = request.handle if operation.has_handle else ""
    limits = space.settings.limits
    # It is only shown, so one that is too long is cut and not refused.
    agent_task = request.agent_task[: limits.name_bytes] if operation.has_agent_task else ""
    return Call(
        space, space.world, limits, task_id, agent, handle, may_wait, news_after, summaries, False, agent_task, arrival
    )


class Dispatcher:
    def __init__(self, space: SpaceContext, archive: Archive) -> None:
        self._space = space
        self._archive = archive

    def missing(self, commands: Iterable[Command | FastCall]) -> set[str]:
        tasks = self._space.world.tasks
        named = {it.task if isinstance(it, FastCall) else it[2] or _task_named(it) for it in commands}
        roots = (root_of(task_id) for task_id in named if task_id and task_id not in tasks)
        return {root_id for root_id in roots if not self._archive.knows(root_id)}

    def answer(self, call: Call, command: Command) -> Any:
        """Runs a request that came by itself, with the receipt for its serial."""
        operation, request, _ = command
        claim = receipts.by_serial(call, request.serial) if operation.writes and request.HasField("serial") else None
        if claim and (reply := receipts.first_reply(call, claim)) is not None:
            return operation.response_type.FromString(reply)
        response, mark = operation.response_type(), len(call.space.events)
        self.run(call, operation, request, response)
        if claim and (len(call.space.events) > mark or request.serial.resent):
            receipts.keep(call, claim, response.SerializeToString())
        return response

    def run(self, call: Call, operation: Operation, request: Any, response: Any) -> bool:
        """Fills in the response. Returns false if it may hold a refusal."""
        world, journal = call.world, call.space.events
        task_id, agent, handle = call.task_id, call.agent, call.handle
        mark, revision = len(journal), world.revision
        task = world.tasks.get(task_id)
        claim = thawed = None
        succeeded = final = True
        is_parked = False
        try:
            if 4 * (len(agent) + len(handle)) > call.limits.name_bytes:
                inputs.optional_name(call, "agent", agent)
                inputs.optional_name(call, "handle", handle)
            if task is None and (task_id or operation.creates):
                root_id = root_of(_task_named((operation, request, task_id)))
                if (thawed := self._thaw(root_id)) and not thawed.was_finished:
                    task = world.tasks.get(task_id)
            if operation.writes and request.request_id:
                claim = receipts.by_request_id(call, operation.name, request)
                if (reply := receipts.first_reply(call, claim)) is not None:
                    response.MergeFromString(reply)
                    if receipts.still_stands(call, response):
                        return False
                    response.Clear()
            if agent and agent not in world.names and operation.acts_in_task:
                _remember_name(world.names, agent)
            if task is not None and handle and operation.acts_in_task:
                task.presence.see(agent, handle, world.now)
            operation.handler(call, request, response)
            if task is not None and world.now > task.active_until and len(journal) > mark:
                watchdog.note_activity(call, task)
        except Refuse as refuse:
            response.refusal.CopyFrom(refuse.refusal)
            call.space.stats.refusals[refuse.refusal.reason] += 1
            succeeded, final = False, refuse.final
        except Park:
            is_parked = True
            raise
        finally:
            if thawed:
                self._archive.put_back(root_id, thawed, mark, is_parked)
            if world.revision == revision and len(journal) > mark:
                world.advance()
        response.revision = world.revision
        if claim and final and len(journal) > mark:
            receipts.keep(call, claim, response.SerializeToString())
        return succeeded

    def _thaw(self, root_id: str) -> Thawed | None:
        if root_id in self._space.world.tasks or not (thawed := self._archive.thaw(root_id)):
            return None
        self.fire_timers()  # some may have fallen due while the task was archived
        return thawed

    def wake(self, root_id: str) -> None:
        """Brings back an unfinished task whose timer is due. It leaves again if it stays idle."""
        mark = len(self._space.events)
        if thawed := self._thaw(root_id):
            self._archive.put_back(root_id, thawed, mark, is_awaited=not thawed.was_finished)

    def fire_timers(self) -> None:
        call, world = self._space.own_call(), self._space.world
        while due := world.timers.pop_due(world.now, world.pauses):
            task_id, kind, name = due
            mark, revision = len(call.space.events), world.revision
            TIMERS[kind](call, task_id, name)
            if len(call.space.events) > mark and world.revision == revision:
                world.advance()


def _remember_name(names: dict[str, None], agent: str) -> None:
    if len(names) >= _MOST_NAMES:
        del names[next(iter(names))]
    names[agent] = None


def _task_named(command: Any) -> str:
    """The task that a command acts on, or the root task that it would create."""
    operation, request, task_id = command
    return str(task_id or (operation.creates and getattr(request, operation.creates)) or "")
