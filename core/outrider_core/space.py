"""A space: one single-threaded state machine. Requests and time go in; replies and changes to store come out."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1.escalations_pb2 import Escalation
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.operations import OPERATIONS, TIMERS, Operation
from outrider_core.rules import deadlock, escalations, inputs, receipts, suspension, trace, watchdog
from outrider_core.rules.archive import Archive, ArchivedTask
from outrider_core.rules.call import PAGE_BYTES, Call
from outrider_core.rules.outcomes import Invalid, Park, Refuse, over_limit
from outrider_core.settings import Link, Settings
from outrider_core.state import appliers, events, snapshot
from outrider_core.state.waits import Waiter
from outrider_core.state.world import World, root_of

Command = tuple[Operation, Any]


class Commit(NamedTuple):
    """What must be stored, atomically, before any reply that saw it goes out."""

    revision: int
    clock: float
    events: bytes
    archived: list[ArchivedTask]


class Lookup(NamedTuple):
    """What the host fetched from the archive for one request."""

    trees: Mapping[str, bytes | None] = {}
    summaries: Sequence[tuple[int, bytes]] | None = None


class Space:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.world = World()
        self._call = Call(self.world, settings)
        self._archive = Archive(self._call)
        # Waits that have ended, each with its reply or its error.
        self.woken: list[tuple[Waiter, Any]] = []
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        call = self._call
        call.settings, call.limits = settings, settings.limits
        call.space_budget = settings.space_budgets.get(self.name) or settings.space_budgets.get("*")

    def set_disk_full(self, is_full: bool) -> None:
        self._call.disk_is_full = is_full

    # Recovery and storage

    def restore(self, chunk: bytes, revision: int, clock: float) -> None:
        """Loads one chunk of a checkpoint."""
        appliers.restore(self.world, events.decode(chunk))
        self.world.revision = self.world.feed.floor = revision
        self.world.now = clock

    def replay(self, journalled: bytes, revision: int, clock: float) -> None:
        appliers.apply_all(self.world, events.decode(journalled))
        self.world.revision, self.world.now = revision, clock

    @property
    def has_changes(self) -> bool:
        return bool(self._call.events)

    def take_commit(self) -> Commit:
        call, archive = self._call, self._archive
        commit = Commit(self.world.revision, self.world.now, events.encode(call.events), list(archive.unsaved.values()))
        call.events = []
        archive.saving, archive.unsaved = archive.unsaved, {}
        return commit

    def committed(self) -> None:
        self._archive.saving = {}

    def checkpoint(self, chunk_bytes: int) -> Iterator[bytes]:
        """Captures the state now, and encodes it chunk by chunk later."""
        return snapshot.chunks(snapshot.capture_world(self.world), chunk_bytes)

    # Time

    def tick(self, elapsed: float, wall: float) -> None:
        """Moves the space clock on by time that the space has been served, and fires the timers that fall due."""
        world = self.world
        self._call.wall = wall
        if "" not in world.pauses:
            world.now += elapsed
        if world.timers.next_due() <= world.now:
            # All fire before any waiter wakes, so that messages which fall due together arrive together.
            before = world.revision
            self._fire_timers()
            self._settle(before)

    def seconds_to_next_timer(self) -> float:
        return math.inf if "" in self.world.pauses else self.world.timers.next_due() - self.world.now

    def _fire_timers(self) -> None:
        call, world = self._call, self.world
        while due := world.timers.pop_due(world.now):
            task_id, kind, name = due
            mark, revision = len(call.events), world.revision
            call.task_id = call.agent = call.handle = ""
            TIMERS[kind](call, task_id, name)
            if len(call.events) > mark and world.revision == revision:
                world.revision += 1

    # Requests

    def missing(self, commands: Iterable[Command]) -> set[str]:
        """The root tasks that the host must look up in the archive before it applies these commands."""
        tasks, missing = self.world.tasks, set()
        for operation, request in commands:
            if (task_id := _named_task(operation, request)) and task_id not in tasks:
                missing.add(root_of(task_id))
        return {root_id for root_id in missing if not self._archive.knows(root_id)}

    def apply(self, operation: Operation, request: Any, lookup: Lookup | None = None) -> Any:
        """Returns the response, or a `Waiter` whose response will come through `woken`."""
        self._use(lookup)
        before = self.world.revision
        may_wait = operation.waits and inputs.seconds("wait_seconds", request.wait_seconds) > 0
        try:
            return self._answer(operation, request, may_wait, 0)
        except Park as park:
            return self._park(operation, request, park)
        finally:
            self._settle(before)

    def apply_batch(self, batch: BatchRequest, commands: list[Command], lookup: Lookup | None = None) -> bytes:
        """Returns the serialised BatchResponse. One receipt covers the whole batch."""
        call, world = self._call, self.world
        claim = receipts.by_serial(call, batch.serial)
        if claim and (reply := receipts.first_reply(call, claim)) is not None:
            return reply
        self._use(lookup)
        response, mark, size = BatchResponse(), len(call.events), 0
        add_result, embeds = response.results.add, call.settings.embedder is not None
        call.may_wait, call.news_after = False, 0
        for operation, request in commands:
            result = add_result()
            before = world.revision
            try:
                if operation.waits and request.wait_seconds:
                    raise Invalid("a call in a batch cannot wait; send it by itself")
                if embeds and operation.name == "send":
                    result.send_alone = True
                    continue
                answer = getattr(result, operation.name)
                if self._run(operation, request, answer) or operation.bulky:
                    size += answer.ByteSize()
            except Invalid as error:
                result.invalid = str(error)
            if world.waits.touched or world.finished:
                self._settle(before)
                call.may_wait, call.news_after = False, 0
            if size > PAGE_BYTES:
                break
        response.revision = world.revision
        reply = response.SerializeToString()
        if claim and len(call.events) > mark:
            receipts.keep(call, claim, reply)
        return reply

    def _use(self, lookup: Lookup | None) -> None:
        self._archive.found, summaries = lookup or ({}, None)
        unsaved = self._archive.unsaved.values()
        self._call.summaries = (
            () if summaries is None else [*summaries, *((row.number, row.status) for row in unsaved if row.records)]
        )

    def _answer(self, operation: Operation, request: Any, may_wait: bool, news_after: int) -> Any:
        """One request by itself, with the receipt for its serial."""
        call = self._call
        claim = receipts.by_serial(call, request.serial) if operation.writes and request.HasField("serial") else None
        if claim and (reply := receipts.first_reply(call, claim)) is not None:
            return operation.response_type.FromString(reply)
        response, mark = operation.response_type(), len(call.events)
        call.may_wait, call.news_after = may_wait, news_after
        self._run(operation, request, response)
        if claim and len(call.events) > mark:
            receipts.keep(call, claim, response.SerializeToString())
        return response

    def _run(self, operation: Operation, request: Any, response: Any) -> bool:
        """The path of every call. Returns whether it was refused."""
        call, world = self._call, self.world
        call.task_id = task_id = request.task if operation.has_task else ""
        call.agent = agent = request.agent if operation.has_agent else ""
        call.handle = handle = request.handle if operation.has_handle else ""
        journal = call.events
        mark = len(journal)
        revision = world.revision
        task = world.tasks.get(task_id) if task_id else None
        claim = thawed = None
        refused = False
        try:
            if 4 * (len(agent) + len(handle)) > call.limits.name_bytes:
                inputs.optional_name(call, "agent", agent)
                inputs.optional_name(call, "handle", handle)
            if operation.writes and request.request_id:
                claim = receipts.by_request_id(call, operation.name, request)
                if (reply := receipts.first_reply(call, claim)) is not None:
                    response.MergeFromString(reply)
                    return True
            if task is not None:
                # An agent that awaits a child task is not in it.
                if handle and operation.name != "get_task":
                    task.presence.see(agent, handle, world.now)
            elif (task_id or operation.creates) and (thawed := self._thaw(_named_task(operation, request))):
                call.task_id, call.agent, call.handle = task_id, agent, handle
            operation.handler(call, request, response)
            if task is not None and world.now > task.active_until and len(journal) > mark:
                watchdog.note_activity(call, task)
        except Refuse as refuse:
            response.refusal.CopyFrom(refuse.refusal)
            refused = True
        finally:
            if thawed:
                self._archive.put_back(root_of(_named_task(operation, request)), thawed, mark, len(journal) > mark)
        changed = len(journal) > mark
        if changed and world.revision == revision:
            world.revision += 1
        response.revision = world.revision
        if claim and changed:
            receipts.keep(call, claim, response.SerializeToString())
        return refused

    def _thaw(self, task_id: str) -> events.Thawed | None:
        root_id = root_of(task_id)
        if root_id in self.world.tasks or not (thawed := self._archive.thaw(root_id)):
            return None
        self._fire_timers()  # those that fell due in the archive
        return thawed

    # Waiting

    def _park(self, operation: Operation, request: Any, park: Park) -> Any:
        call, world = self._call, self.world
        # Whatever it waits for, the end of its task concerns it too.
        topics = dict.fromkeys((*park.topics, *([("task", call.task_id)] if call.task_id else [])))
        waiter = Waiter((operation, request), call.task_id, call.agent, call.handle, tuple(topics), park.blocker)
        if world.waits.count >= (most := call.limits.waiters):
            what = "with this one, the number of waiting calls"
            refuse = over_limit(common.REASON_QUOTA, what, world.waits.count + 1, "limits.waiters", most)
        elif knot := deadlock.find(world, waiter):
            refuse = knot
            if task := world.tasks.get(call.task_id):
                trace.tally(call, task, refuse.refusal, call.agent)
                world.revision += 1
        else:
            world.waits.add(waiter)
            return waiter
        return operation.response_type(revision=world.revision, refusal=refuse.refusal)

    def _settle(self, news_after: int) -> None:
        """Gives waiters their turn, in order and before any other call, and then archives what has finished."""
        waits = self.world.waits
        while waits.touched:
            topic = next(iter(waits.touched))
            del waits.touched[topic]
            ended: list[Waiter] = []
            moved: list[tuple[Waiter, Park]] = []
            for waiter in waits.by_topic.get(topic, ()):
                try:
                    self._wake(waiter, True, news_after)
                    ended.append(waiter)
                except Park as park:
                    if park.topics[0] != waiter.topics[0]:
                        moved.append((waiter, park))
                    elif park.exhausted and topic == park.topics[0]:
                        break
            for waiter in ended:
                waits.remove(waiter)
            for waiter, now_awaits in moved:
                waits.remove(waiter)
                waiter.topics = (*now_awaits.topics, *([("task", waiter.task)] if waiter.task else []))
                waits.add(waiter)
        if self.world.finished:
            self._archive.sweep()

    def _wake(self, waiter: Waiter, may_wait: bool, news_after: int) -> None:
        operation, request = waiter.command
        try:
            outcome = self._answer(operation, request, may_wait, news_after)
        except (Invalid, receipts.Superseded) as error:
            outcome = error
        self.world.waits.unblock(waiter)
        self.woken.append((waiter, outcome))

    def time_out(self, waiter: Waiter) -> None:
        """Answers a waiter as if it had not asked to wait."""
        if waiter.topics:
            before = self.world.revision
            self.world.waits.remove(waiter)
            self._wake(waiter, False, before)
            self._settle(before)

    def abandon(self, waiter: Waiter) -> None:
        if waiter.topics:
            self.world.waits.remove(waiter)

    # Webhooks

    def unannounced(self) -> list[tuple[str, int, int]]:
        """What a webhook has yet to accept: each task, its escalation's id, and the place of its link in the chain."""
        found = map(self.world.escalations.__getitem__, self.world.unannounced)
        return [(escalation.task, escalation.id, escalation.link) for escalation in found if self._hook(escalation)]

    def announcement(self, task_id: str, escalation_id: int, link: int) -> tuple[Escalation, Link] | None:
        escalation = self._still_at(task_id, escalation_id, link)
        hook = self._hook(escalation) if escalation else None
        return (escalations.describe(self._call, escalation), hook) if escalation and hook else None

    def announced(self, task_id: str, escalation_id: int, link: int) -> None:
        if escalation := self._still_at(task_id, escalation_id, link):
            before = self._call.next_number()
            self._call.emit(replace(escalation, unannounced=False))
            self._settle(before)

    def _still_at(self, task_id: str, escalation_id: int, link: int) -> events.Escalation | None:
        escalation = self.world.escalations.get(task_id)
        return escalation if escalation and (escalation.id, escalation.link) == (escalation_id, link) else None

    def _hook(self, escalation: events.Escalation) -> Link | None:
        link = suspension.link_at(self._call, self.world.tasks[escalation.task], escalation.link)
        return link if link and link.webhook else None


def commands_of(batch: BatchRequest, most: int) -> list[Command]:
    if len(batch.calls) > most:
        raise over_limit(
            common.REASON_TOO_LARGE, "the number of calls", len(batch.calls), "limits.batch_operations", most
        )
    commands: list[Command] = []
    for call in batch.calls:
        if (name := call.WhichOneof("request")) is None:
            raise Invalid(f"call {len(commands)} of the batch is empty, or is one that this sidecar does not know")
        commands.append((OPERATIONS[name], getattr(call, name)))
    return commands


def _named_task(operation: Operation, request: Any) -> str:
    task_id: str = request.task if operation.has_task else ""
    return task_id or (getattr(request, operation.creates) if operation.creates else "")
