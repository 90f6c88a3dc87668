"""A space: one single-threaded state machine. Requests and time go in; replies and changes to store come out."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from outrider.v1.cluster_pb2 import Concern
from outrider.v1.escalations_pb2 import Escalation
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.engine import numbering, receipts
from outrider_core.engine.archive import Archive, ArchivedTask, Records
from outrider_core.engine.dispatch import Command, Dispatcher, Forbidden, Vet, call_of, command_at
from outrider_core.engine.shelving import CROWDED_SHARE, most_roots
from outrider_core.engine.waiting_room import WaitingRoom
from outrider_core.fastpath.runner import run_fast
from outrider_core.fastpath.wire import FastCall
from outrider_core.patterns import closest
from outrider_core.rules.budgets import periods
from outrider_core.rules.escalation import announcements
from outrider_core.rules.shared import Call, Invalid, Park, inputs
from outrider_core.rules.shared.call import ROUTING_BURST, ROUTING_RATE, SpaceContext, Summaries
from outrider_core.rules.shared.paging import PAGE_BYTES
from outrider_core.rules.shared.stats import Stats
from outrider_core.rules.spaces import concerns, deletion
from outrider_core.settings import HOUR, Link, PriceTable, Settings
from outrider_core.state import appliers, events, snapshot
from outrider_core.state.waits import Waiter
from outrider_core.state.world import World

# Usage is reported at once when this many rows of it are waiting. Otherwise the server calls `report_usage`.
_MOST_UNREPORTED = 200
_SHELVED_AFTER_A_CALL, _SHELVED_AT_ONCE = 4, 200


class Commit(NamedTuple):
    """What must be stored, atomically, before any reply that saw it goes out."""

    revision: int
    clock: float
    events: bytes
    archived: list[ArchivedTask]
    usage: Sequence[events.Unreported] = ()


class Lookup(NamedTuple):
    """What the server fetched from the archive for one request."""

    trees: Mapping[str, Records | None] = {}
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
        periods.follow_clock(self._context.own_call())
        self._renumbering: events.Numbering | None = None
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._context.settings = settings
        self._context.rates.clear()
        self._context.budget = budget = closest(settings.space_budgets, self.name)
        self._context.has_periods = bool(budget or settings.label_budgets)
        self.world.waits.touch("budget")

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

    def begin(self, wall: float, used_before: int = 0, next_due: float = math.inf) -> None:
        """After recovery. `used_before` is for `numbering`, and `next_due` is the first timer of an archived task."""
        self._renumbering = numbering.begin(self.world, wall, used_before)
        self._archive.next_due = next_due

    @property
    def is_empty(self) -> bool:
        return deletion.is_empty(self.world)

    @property
    def has_changes(self) -> bool:
        return bool(self._context.events)

    def take_commit(self) -> Commit:
        context, archive = self._context, self._archive
        if len(self.world.unreported) >= _MOST_UNREPORTED:
            self.report_usage()
        if self._renumbering and context.events:
            context.events.append(self._renumbering)
            self._renumbering = None
        rows = list(archive.unsaved.values())
        commit = Commit(self.world.revision, self.world.now, events.encode(context.events), rows, context.reported)
        context.events, context.reported = [], []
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
        is_another_hour, context.wall = wall // HOUR != context.wall // HOUR, wall
        if is_another_hour:
            periods.follow_clock(context.own_call())
            world.waits.touch("budget")  # a new period may have made room
        if context.routing_work < ROUTING_BURST:
            context.routing_work = min(context.routing_work + elapsed * ROUTING_RATE, ROUTING_BURST)
        if "" not in world.pauses:
            world.now += elapsed
        if world.waits.touched or world.timers.next_due() <= world.now:
            # All fire before any waiter wakes, so that messages which fall due together arrive together.
            before = world.revision
            self._dispatcher.fire_timers()
            self._follow_up(before)

    def seconds_to_next_timer(self) -> float:
        world = self.world
        return math.inf if "" in world.pauses else min(world.timers.next_due(), self._archive.next_due) - world.now

    def take_due_archive(self) -> bool:
        """Whether the server is to fetch the archived tasks whose timers are due, and give them to `wake`."""
        if is_due := self._archive.next_due <= self.world.now:
            self._archive.next_due = math.inf
        return is_due

    def wake(self, trees: Mapping[str, Records], next_due: float) -> None:
        """`next_due` is the first timer of the store's other tasks."""
        archive, before = self._archive, self.world.revision
        unsaved = {row.id: row.due for row in archive.unsaved.values() if row.due}
        archive.found = trees
        archive.next_due = min([archive.next_due, next_due, *(due for due in unsaved.values() if due > self.world.now)])
        for root_id in (*trees, *(id for id, due in unsaved.items() if due <= self.world.now)):
            self._dispatcher.wake(root_id)
        self._follow_up(before)

    # Upkeep

    def tidy(self) -> bool:
        """Lets some idle tasks leave memory, and says whether there may be more."""
        self._archive.let_go()
        return self._archive.shelve_idle(_SHELVED_AT_ONCE) > _SHELVED_AT_ONCE // 2

    def report_usage(self) -> None:
        if self.world.unreported:
            self._context.own_call().report_usage()

    def concerns(self, only_quotas: bool = False) -> list[Concern]:
        call = self._context.own_call()
        return list(concerns.quotas(call)) if only_quotas else concerns.of_space(call)

    def forget_labels(self, labels: Iterable[events.Label]) -> None:
        """Closes the budget account of each of these labels."""
        for label in self.world.accounts.keys() & labels:
            periods.close(self._context.own_call(), "", label)

    # Requests

    def missing(self, commands: Sequence[Command | FastCall]) -> set[str]:
        """The root tasks that the server must look up in the archive before it applies these commands."""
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
            self._archive.let_go()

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
        index, size, count, context = 0, 0, len(commands), self._context
        crowded, many = CROWDED_SHARE * call.limits.space_bytes, most_roots(call.limits)
        while index < count and size <= PAGE_BYTES:
            command, before = commands[index], world.revision
            if isinstance(command, FastCall):
                start, (index, results) = index, run_fast(call, commands, index)
                if index > start:
                    response.MergeFromString(results)
                    self._follow_up(world.revision - 1)
                    continue
                command = command_at(batch, index)
            size += self._run_in_batch(call_of(context, command, False, 0, summaries), command, response, vet)
            if world.waits.touched or world.finished or world.size > crowded or len(world.roots) > many:
                self._follow_up(before)
            index += 1
        if index < len(commands):
            response.all_succeeded = False
        response.revision = world.revision
        reply = response.SerializeToString()
        if claim and (len(call.space.events) > mark or (batch.serial.resent and any(map(_may_write, commands)))):
            receipts.keep(call, claim, reply)
        self._archive.let_go()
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
        limits = self._context.settings.limits
        if self.world.size > CROWDED_SHARE * limits.space_bytes or len(self.world.roots) > most_roots(limits):
            self._archive.shelve_idle(_SHELVED_AFTER_A_CALL)

    def time_out(self, waiter: Waiter) -> None:
        before = self.world.revision
        self._room.time_out(waiter)
        self._follow_up(before)

    def abandon(self, waiter: Waiter) -> None:
        self._room.abandon(waiter)

    @property
    def has_turns_to_give(self) -> bool:
        return bool(self.world.waits.touched)

    # Webhooks

    def unannounced(self) -> list[tuple[str, int, int]]:
        return announcements.unannounced(self._context.own_call())

    def announcement(self, task_id: str, escalation_id: int, link: int) -> tuple[Escalation, Link] | None:
        return announcements.describe(self._context.own_call(), task_id, escalation_id, link)

    def announced(self, task_id: str, escalation_id: int, link: int) -> None:
        before = self.world.revision
        announcements.mark_accepted(self._context.own_call(), task_id, escalation_id, link)
        self._follow_up(before)

    def alert_sent(self, alert_id: int) -> None:
        if alert_id in self.world.alerts:
            periods.end_alert(self._context.own_call(), "", alert_id)


def _may_write(command: Command | FastCall) -> bool:
    return isinstance(command, FastCall) or command[0].writes
