"""What a handler is given: the world to read, the settings, the time, and the only way to change anything."""

from collections.abc import Sequence

from outrider.v1 import common_pb2 as common
from outrider_core.rules.shared.meter import Meter
from outrider_core.rules.shared.outcomes import Invalid, Park, Refuse, over_limit, quoted
from outrider_core.settings import Profile, Settings, SpaceBudget
from outrider_core.state.appliers import APPLIERS
from outrider_core.state.events import RECORD_OVERHEAD, Event
from outrider_core.state.world import Scope, Task, World

DEFAULT_PROFILE = Profile()


class Call:
    __slots__ = (
        "agent",
        "disk_is_full",
        "events",
        "handle",
        "limits",
        "may_wait",
        "meter",
        "news_after",
        "settings",
        "space_budget",
        "summaries",
        "task_id",
        "wall",
        "world",
    )

    def __init__(self, world: World, settings: Settings, meter: Meter | None = None) -> None:
        self.world = world
        self.meter = meter or Meter()
        self.settings = settings
        self.limits = settings.limits
        self.space_budget: SpaceBudget | None = None
        self.events: list[Event] = []
        self.wall = 0.0
        self.disk_is_full = False
        # The request being handled.
        self.task_id = self.agent = self.handle = ""
        self.may_wait = False
        # For a listing: archived root tasks, as their numbers and serialised statuses.
        self.summaries: Sequence[tuple[int, bytes]] = ()
        # For a request that has been waiting: nothing up to this revision concerned it.
        self.news_after = 0

    def emit(self, event: Event) -> None:
        self.events.append(event)
        APPLIERS[type(event)](self.world, event)

    def next_number(self) -> int:
        """Advances the revision. Versions, tokens and ids all come from it, so none is ever reused."""
        world = self.world
        world.revision = number = world.revision + 1
        return number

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
        profiles = self.settings.profiles
        return profiles.get(task.record.profile) or profiles.get("default", DEFAULT_PROFILE)

    def require_room(self, size: int) -> None:
        """Only calls that make the space grow ask, so those that free something always get through."""
        needed = self.world.size + size + RECORD_OVERHEAD
        if needed > self.limits.space_bytes:
            what = "with this call, the size of the space in bytes"
            raise over_limit(common.REASON_QUOTA, what, needed, "limits.space_bytes", self.limits.space_bytes)
        if self.disk_is_full:
            message = "the store's disk is nearly full, so only calls that free something are accepted"
            raise Refuse(common.REASON_QUOTA, message, limit=common.Limit(name="free disk space", requested=size))

    def is_crowded(self) -> bool:
        """Past half its quota, a space gives up history to make room for live data."""
        return 2 * self.world.size > self.limits.space_bytes

    def require_unpaused(self) -> None:
        pauses = self.world.pauses
        if pauses and (pause := pauses.get("") or pauses.get(self.agent)):
            if self.may_wait:
                raise Park(("unpaused",))
            who = f"agent {quoted(pause.agent)}" if pause.agent else "this space"
            why = f" ({pause.note})" if pause.note else ""
            raise Refuse(common.REASON_PAUSED, f"{who} is paused{why}; `outrider unpause` lets it go on")


def halted(task: Task) -> Refuse:
    record = task.record
    message = f"task {quoted(task.id)} is {record.state}" + (f": {record.note}" if record.note else "")
    if task.ended:
        return Refuse(common.REASON_TASK_ENDED, message)
    return Refuse(common.REASON_TASK_SUSPENDED, f"{message} (see `outrider escalations`)")
