"""A space: one single-threaded state machine. Requests and time go in; replies and changes to store come out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from outrider.v1.escalations_pb2 import Escalation
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.engine import receipts
from outrider_core.engine.archive import Archive, ArchivedTask
from outrider_core.engine.dispatch import Command, Dispatcher, Forbidden, Vet, call_of, command_at
from outrider_core.engine.waiting_room import WaitingRoom
from outrider_core.fastpath.runner import run_fast
from outrider_core.fastpath.wire import FastCall
from outrider_core.rules.escalation import announcements
from outrider_core.rules.shared import Call, Invalid, Park, inputs
from outrider_core.rules.shared.call import SpaceContext, Summaries
from outrider_core.rules.shared.paging import PAGE_BYTES
from outrider_core.rules.shared.stats import Stats
from outrider_core.settings import HOUR, Link, PriceTable, Settings
from outrider_core.state import appliers, events, snapshot
from outrider_core.state.waits import Waiter
from outrider_core.state.world import World


class Commit(NamedTuple):
    """What must be stored, atomically, before any reply that saw it goes out."""

    revision: int
    clock: float
    events: bytes
    archived: list[ArchivedTask]


class Lookup(NamedTuple):
    """What the host fetched from the archive for one request."""

    trees: Mapping[str, bytes | None] = {}
    summaries: Summaries | None = None


class Space:
    def __init__(
        self, name: str, settings: Settings, stats: Stats | None = None, prices: PriceTable | None = None
    ) -> None:
        self.name = name
        self.world = World()
        self._context = SpaceContext(self.world, settings, stats or Stats(), prices)
        self._archive = Archive(self._context)
        self._dispatcher = Dispatcher(self._context, self._archive)
        self._room = WaitingRoom(self._context, self._dispatcher)
        self.woken = self._room.woken
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._context.settings = settings
        self._context.budget = settings.space_budgets.get(self.name) or settings.space_budgets.get("*")

    def set_disk_full(self, is_full: bool) -> None:
        self._context.disk_is_full = is_full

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
        return bool(self._context.events)

    def take_commit(self) -> Commit:
        pending, archive = self._context.events, self._archive
        commit = Commit(self.world.revision, self.world.now, events.encode(pending), list(archive.unsaved.values()))
        self._context.events = []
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
        context, world = self._context, self.world
        if context.budget and wall // HOUR != context.wall // HOUR:
            world.waits.touch("budget")  # a new period may have made room
        context.wall = wall
        if "" not in world.pauses:
            world.now += elapsed
        if world.waits.touched or world.timers.next_due() <= world.now:
            # All fire before any waiter wakes, so that messages which fall due together arrive together.
            before = world.revision
            self._dispatcher.fire_timers()
            self._follow_up(before)

    def seconds_to_next_timer(self) -> float:
        return math.inf if "" in self.world.pauses else self.world.timers.next_due() - self.world.now

    # Requests

    def missing(self, commands: Sequence[Command | FastCall]) -> set[str]:
        """The root tasks that the host must look up in the archive before it applies these commands."""
        return self._dispatcher.missing(commands)

    def apply(self, command: Command, lookup: Lookup | None = None) -> Any:
        """Returns the response, or a `Waiter` whose response will come through `woken`."""
        operation, request, _ = command
        before = self.world.revision
        may_wait = operation.waits and inputs.seconds("wait_seconds", request.wait_seconds) > 0
        call = call_of(self._context, command, may_wait, 0, self._use(lookup))
        self._context.stats.calls[operation.name] += 1
        try:
            return self._dispatcher.answer(call, command)
        except Park as park:
            if not isinstance(outcome := self._room.admit(call, command, park), Waiter):
                self._context.stats.refusals[outcome.refusal.reason] += 1
            return outcome
        finally:
            self._follow_up(before)

    def apply_batch(
        self,
        batch: BatchRequest,
        commands: list[Command | FastCall],
        lookup: Lookup | None = None,
        vet: Vet | None = None,
    ) -> bytes:
        """Returns the serialised BatchResponse. One receipt covers the whole batch."""
        call, world = self._context.own_call(), self.world
        claim = receipts.by_serial(call, batch.serial)
        if claim and (reply := receipts.first_reply(call, claim)) is not None:
            return reply
        summaries = self._use(lookup)
        response, mark = BatchResponse(all_succeeded=True), len(call.space.events)
        index = size = 0
        while index < len(commands) and size <= PAGE_BYTES:
            command, before = commands[index], world.revision
            if isinstance(command, FastCall):
                start, (index, results) = index, run_fast(call, commands, index)
                if index > start:
                    response.MergeFromString(results)
                    self._follow_up(world.revision - 1)
                    continue
                command = command_at(batch, index)
            size += self._run_in_batch(call_of(call.space, command, False, 0, summaries), command, response, vet)
            self._follow_up(before)
            index += 1
        if index < len(commands):
            response.all_succeeded = False
        response.revision = world.revision
        reply = response.SerializeToString()
        if claim and (len(call.space.events) > mark or batch.serial.resent):
            receipts.keep(call, claim, reply)
        return reply

    def _run_in_batch(self, call: Call, command: Command, response: BatchResponse, vet: Vet | None) -> int:
        """Adds the call's result, and returns its size if that may be large."""
        operation, request, _ = command
        result, stats = response.results.add(), self._context.stats
        try:
            if vet:
                operation = vet(operation, request)
            if operation.waits and request.wait_seconds:
                raise Invalid("a call in a batch cannot wait; send it by itself")
            if operation.name == "send" and self._context.settings.embedder:
                result.send_alone = True
            else:
                stats.calls[operation.name] += 1
                if self._dispatcher.run(call, operation, request, getattr(result, operation.name)):
                    return result.ByteSize() if operation.bulky else 0
        except Forbidden as error:
            result.forbidden = str(error)
            stats.errors["forbidden"] += 1
        except Invalid as error:
            result.invalid = str(error)
            stats.errors["invalid"] += 1
        response.all_succeeded = False
        return result.ByteSize()

    def _use(self, lookup: Lookup | None) -> Summaries:
        """Hands the looked-up trees to the archive, and returns the summaries with those not yet stored."""
        self._archive.found, summaries = lookup or ({}, None)
        if summaries is None:
            return ()
        return [*summaries, *((row.number, row.status) for row in self._archive.unsaved.values() if row.records)]

    def _follow_up(self, news_after: int) -> None:
        """Wakes waiters, and only then archives finished tasks, since a waiter may still need to read one."""
        if self.world.waits.touched:
            self._room.give_turns(news_after)
        if self.world.finished:
            self._archive.sweep()

    def time_out(self, waiter: Waiter) -> None:
        before = self.world.revision
        self._room.time_out(waiter)
        self._follow_up(before)

    def abandon(self, waiter: Waiter) -> None:
        self._room.abandon(waiter)

    # Webhooks

    def unannounced(self) -> list[tuple[str, int, int]]:
        return announcements.unannounced(self._context.own_call())

    def announcement(self, task_id: str, escalation_id: int, link: int) -> tuple[Escalation, Link] | None:
        return announcements.describe(self._context.own_call(), task_id, escalation_id, link)

    def announced(self, task_id: str, escalation_id: int, link: int) -> None:
        before = self.world.revision
        announcements.mark_accepted(self._context.own_call(), task_id, escalation_id, link)
        self._follow_up(before)
