"""Tasks, their traces and their archives."""

from typing import Literal

from outrider_core.state.events.base import RECORD_OVERHEAD, Event

TaskState = Literal["running", "suspended", "done", "cancelled"]


class TaskRecord(Event, tag=10, frozen=True):
    id: str
    number: int  # orders tasks by opening
    profile: str
    opener: str
    labels: dict[str, str]
    limits: tuple[int | None, ...]  # see `counters`
    max_seconds: float | None
    max_depth: int | None
    max_descendants: int | None
    silence: float | None
    idle: float | None
    opened_at: float
    started: float  # on the space clock, moved on by the time spent suspended
    state: TaskState = "running"
    note: str = ""
    suspended_since: float = 0.0
    resumes: int = 0
    ended_at: float = 0.0
    exports: bytes = b""
    purged: bool = False
    shadow: bool = False
    awaiting_since: float | None = None  # when it began to wait for a person, on the space clock
    has_expired: bool = False  # it was running when `limits.idle_task` cancelled it

    def weight(self) -> int:
        labels = sum(len(name) + len(value) + 128 for name, value in self.labels.items())
        return 12 * RECORD_OVERHEAD + len(self.id) + len(self.note) + len(self.exports) + labels


class Active(Event, tag=11, frozen=True):
    """The task, and so its ancestors, count as active up to this time on the space clock."""

    task: str
    until: float


class Note(Event, tag=12, frozen=True):
    """An entry of a task's trace. Messages have a cap of their own, so that they never push out a decision."""

    task: str
    sequence: int
    at: float
    kind: str
    agent: str
    text: str
    details: bytes
    keep: int  # how many to keep: of messages if it is one, or else of other entries

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.agent) + len(self.text) + len(self.details)


class Tally(Event, tag=13, frozen=True):
    task: str
    reason: int
    shadow: bool
    count: int
    message: str

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.message)


class Archived(Event, tag=14, frozen=True):
    """A root task and its descendants leave memory, because it has finished or is idle."""

    task: str


class Thawed(Event, tag=15, frozen=True):
    """An archived tree comes back, because a call changed it."""

    records: bytes


class Purged(Event, tag=16, frozen=True):
    """A finished tree is replaced by these records, which hold none of its content."""

    task: str
    records: bytes
