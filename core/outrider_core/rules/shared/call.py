"""What a handler is given. A `Call` holds one request's facts, and points to the `SpaceContext` that outlives it.

A handler reads `call.world`, and changes what is stored only through `call.emit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from outrider.v1 import common_pb2 as common
from outrider_core.rules.shared.outcomes import Invalid, Park, Refuse, over_limit, quoted
from outrider_core.rules.shared.stats import Stats
from outrider_core.settings import Limits, PriceTable, Profile, Settings, SpaceBudget, Tier
from outrider_core.state import snapshot
from outrider_core.state.appliers import APPLIERS
from outrider_core.state.events import RECORD_OVERHEAD, Event, LabelsPaused, Paused, Reported, Unreported
from outrider_core.state.world import Scope, Task, World
from outrider_core.units import money

Summaries = Sequence[tuple[int, bytes]]

# In the units of `routing`: the work that a space may do at once, and how much more each second allows.
# They come to about 50 ms, and half of a core.
ROUTING_BURST, ROUTING_RATE = 250_000, 2_500_000


@dataclass(slots=True)
class SpaceContext:
    """What all the calls of one space share. It lives as long as the space is loaded."""

    world: World
    settings: Settings
    stats: Stats
    price_table: PriceTable | None = None
    rates: dict[tuple[str, ...], Tier | None] = field(default_factory=dict)  # those found under these settings
    budget: SpaceBudget | None = None
    has_periods: bool = False  # whether the space or any label has a budget
    events: list[Event] = field(default_factory=list)  # emitted since the last commit
    reported: list[Unreported] = field(default_factory=list)  # what that commit adds to the rollup
    routing_work: float = ROUTING_BURST  # how much it may still do before it must rest
    wall: float = 0.0
    period_starts: dict[str, float] = field(default_factory=dict)  # of the hour, day, week and month of `wall`
    disk_is_full: bool = False

    def own_call(self) -> "Call":
        """A call for work that no request asked for, such as a timer's."""
        return Call(self, self.world, self.settings.limits)


class Call(Struct, frozen=True):
    """One run of one request. It is a Struct because those are the quickest objects to build."""

    space: SpaceContext
    # The two parts of the space that nearly every handler reads.
    world: World
    limits: Limits
    task_id: str = ""
    agent: str = ""
    handle: str = ""
    may_wait: bool = False
    # For a request that has been waiting: nothing up to this revision concerned it.
    news_after: int = 0
    # For a listing: archived root tasks, as their numbers and serialised statuses.
    summaries: Summaries = ()
    # The caller will go ahead whatever the answer, so every rule counts as being in shadow mode.
    only_watches: bool = False
    # On the space's board: the task that the agent says it works in.
    agent_task: str = ""
    # For a request that has been waiting: its place among all waiters.
    arrival: int = 0

    def emit(self, event: Event) -> None:
        self.space.events.append(event)
        APPLIERS[type(event)](self.world, event)

    def next_number(self) -> int:
        return self.world.advance()

    def report_usage(self) -> None:
        """Has the next commit add all spending so far to the store's rollup."""
        self.space.reported += snapshot.unreported(self.world)
        self.emit(Reported())

    def money(self, micros: float) -> str:
        return money(micros, self.space.settings.currency)

    def task(self) -> Task:
        """The task that the request names, in whatever state."""
        try:
            return self.world.tasks[self.task_id]
        except KeyError:
            if not self.task_id:
                raise Invalid("task is required") from None
            message = f"there is no task {quoted(self.task_id)}; check the id and the space, or open it first"
            raise Refuse(common.REASON_UNKNOWN_TASK, message) from None

    def unended_task(self) -> Task:
        task = self.task()
        if task.ended:
            raise halted(task)
        return task

    def running_task(self) -> Task:
        task = self.task()
        if stopped := task.halted_by():
            raise halted(stopped)
        return task

    def scope(self) -> Scope:
        return self.task() if self.task_id else self.world.shared

    def writable_scope(self) -> Scope:
        return self.unended_task() if self.task_id else self.world.shared

    def require_agent(self) -> str:
        if not self.agent:
            raise Invalid("agent is required")
        return self.agent

    def profile(self, task: Task) -> Profile:
        """A profile that a reload has removed falls back on the default one."""
        settings = self.space.settings
        profile = settings.profile(task.record.profile) or settings.profile("default")
        assert profile
        return profile

    def require_room(self, size: int) -> None:
        """Refuses growth past the quota. Calls that free something do not ask, so they always get through."""
        needed = self.world.size + size + RECORD_OVERHEAD
        if needed > self.limits.space_bytes:
            what = "with this call, the size of the space in bytes"
            raise over_limit(common.REASON_QUOTA, what, needed, "limits.space_bytes", self.limits.space_bytes)
        if self.space.disk_is_full:
            message = "the store's disk is nearly full, so only calls that free something are accepted"
            raise Refuse(common.REASON_QUOTA, message, limit=common.Limit(name="free disk space", requested=size))

    def is_crowded(self) -> bool:
        """Whether the space is past half its quota, where it gives up history to make room for live data."""
        return 2 * self.world.size > self.limits.space_bytes

    def require_unpaused(self) -> None:
        world = self.world
        if not (world.pauses or world.label_pauses):
            return
        task = world.tasks.get(self.task_id)
        if pause := world.pauses.get("") or world.pauses.get(self.agent) or (task and self.label_pause(task)):
            if self.may_wait:
                raise Park(("unpaused",))
            raise Refuse(common.REASON_PAUSED, f"{described(pause)}; `outrider unpause` lets it go on")

    def label_pause(self, task: Task) -> LabelsPaused | None:
        pauses = self.world.label_pauses
        return next((it for it in pauses.values() if set(it.labels).issubset(task.labels)), None) if pauses else None


def described(pause: Paused | LabelsPaused) -> str:
    if isinstance(pause, LabelsPaused):
        who = "work labelled " + " and ".join(quoted("=".join(label)) for label in pause.labels)
    else:
        who = f"agent {quoted(pause.agent)}" if pause.agent else "this space"
    return f"{who} is paused" + (f" ({pause.note})" if pause.note else "")


def halted(task: Task) -> Refuse:
    record = task.record
    message = f"task {quoted(task.id)} is {record.state}" + (f": {record.note}" if record.note else "")
    if task.ended:
        return Refuse(common.REASON_TASK_ENDED, message)
    return Refuse(common.REASON_TASK_SUSPENDED, f"{message} (see `outrider escalations`)")
