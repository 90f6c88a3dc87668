"""The stored format: every event that changes a space.

Events are effects, not commands, so a release with other rules loads the same state. Most are whole immutable
records that the state keeps as they are, which lets a checkpoint capture references instead of copying.

Each is stored as a MessagePack array that starts with its tag. Never reuse a tag or reorder fields; add new fields
last, with a default. `due` is always a time on the space clock, and 0 means never. Names ending in `_at` are wall time.
"""

from collections.abc import Iterable
from typing import Literal

import msgspec

from outrider_core.state.conversation import Memory, Observation

FORMAT_VERSION = 2

RECORD_OVERHEAD = 320


class Event(msgspec.Struct, array_like=True, frozen=True, gc=False):
    def weight(self) -> int:
        """Roughly the bytes that keeping this record costs."""
        return RECORD_OVERHEAD


# Boards and locks. `task` is empty for the space's own board.


class Written(Event, tag=1, frozen=True):
    task: str
    key: str
    value: bytes | None  # None records a deletion
    is_json: bool
    version: int
    writer: str
    written_at: float
    due: float
    keep: int  # older versions to keep
    is_cut: bool = False  # in a checkpoint: the versions before this one were dropped

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.key) + len(self.value or b"")


class Erased(Event, tag=2, frozen=True):
    task: str
    key: str


class ErasedThrough(Event, tag=5, frozen=True):
    """In a checkpoint: the highest version that a board has erased. A watcher from before it may have missed that."""

    task: str
    version: int


class Lease(Event, tag=3, frozen=True):
    task: str
    key: str
    agent: str
    handle: str
    token: int
    ttl: float
    due: float

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.key) + len(self.agent) + len(self.handle)


class LeaseEnded(Event, tag=4, frozen=True):
    task: str
    key: str


# Tasks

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


# Budgets


class Hold(Event, tag=20, frozen=True):
    """A hold outlives its lease, "charged" or "released", so that a late settlement can still correct it."""

    task: str
    id: int
    agent: str
    model: str
    tokens: int
    cost: int
    ttl: float
    due: float
    state: Literal["held", "charged", "released"] = "held"
    charged_at: float = 0.0
    cap: int = 0  # the cap on output that the call was given, or in shadow mode would have been
    is_cap_shadowed: bool = False

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.agent) + len(self.model)


class HoldEnded(Event, tag=21, frozen=True):
    task: str
    id: int


class Spent(Event, tag=22, frozen=True):
    task: str
    agent: str
    model: str
    amounts: tuple[int, ...]  # added to the counters; see `counters`
    at: float = 0.0  # 0 in a checkpoint, where it is a sum


class Curve(Event, tag=24, frozen=True):
    """A task's spending over time, its descendants' included; see `spending`. `Spent` events build it up."""

    task: str
    points: bytes = b""
    step: float = 0.1  # the least time between points
    next_at: float = 0.0  # spending from then on belongs to a new point
    spent_at: float = 0.0

    def weight(self) -> int:
        return len(self.points)


class PeriodSpent(Event, tag=23, frozen=True):
    """What the whole space had spent in one period. Only format 1 has these; an `Account` has taken their place."""

    started_at: float
    tokens: int
    cost: int


# A label's name and value. The pair of empty strings stands for the whole space.
Label = tuple[str, str]


class Period(msgspec.Struct, array_like=True, frozen=True, gc=False):
    started_at: float
    tokens: int = 0
    cost: int = 0
    ahead_of: float = 0.0  # if the wall clock has gone back to before it: the start of the period that it went to
    alerted: int = 0  # the highest percentage that an alert has been raised for


class Account(Event, tag=26, frozen=True):
    """What a space or a label has spent in its latest periods. Without any, the account is closed."""

    label: Label
    periods: tuple[Period, ...]
    due: float = 0.0

    def weight(self) -> int:
        return 2 * RECORD_OVERHEAD + len(self.label[0]) + len(self.label[1])


class Alert(Event, tag=27, frozen=True):
    """A budget's news that the webhook has yet to accept. Without `budget`, it has been accepted or given up."""

    id: int
    percent: int = 0
    budget: bytes = b""  # a PeriodBudget of the contract
    message: str = ""
    due: float = 0.0


# The start of an hour, an agent, a model, and then tokens and money.
HourLine = tuple[int, str, str, int, int]


class Hourly(Event, tag=28, frozen=True):
    """In a checkpoint: when a task spent what. It lets a purge take the task's labels out of the rollup."""

    task: str
    lines: tuple[HourLine, ...]


class Unreported(Event, tag=29, frozen=True):
    """Spending that is still to be added to the store's rollup. A `Spent` event implies one."""

    labels: tuple[Label, ...]
    lines: tuple[HourLine, ...]


class Reported(Event, tag=19, frozen=True):
    """This commit adds all unreported spending to the rollup."""


class StoredContext(Event, tag=25, frozen=True):
    """The size of a conversation that a provider keeps. Its name is hashed, so a purge need not find it."""

    digest: int
    tokens: int
    keep: int  # how many of the latest to keep


# Mail


class MailboxRecord(Event, tag=30, frozen=True):
    task: str
    agent: str
    number: int
    last_sequence: int


class Mail(Event, tag=31, frozen=True):
    task: str
    recipient: str
    sequence: int
    sender: str
    intended_for: str
    text: bytes
    sent_at: float

    def weight(self) -> int:
        return 2 * RECORD_OVERHEAD + len(self.text) + len(self.sender) + len(self.intended_for)


class Delivery(Event, tag=32, frozen=True):
    task: str
    agent: str
    sequence: int
    count: int
    state: Literal["queued", "delivered", "dead"]
    due: float = 0.0


class Acknowledged(Event, tag=33, frozen=True):
    task: str
    agent: str
    sequence: int


class Cursor(Event, tag=34, frozen=True):
    """How far an agent has read its task's board through deltas."""

    task: str
    agent: str
    revision: int
    key: str = ""  # set when a page ended inside a transaction
    base: int = 0  # the revision it had fully read before these pages


class Pace(Event, tag=35, frozen=True):
    """An agent's sends in the minute that ends at `until`."""

    task: str
    agent: str
    until: float
    sends: int
    recipients: tuple[str, ...]


# Loop detection


class Observed(Event, tag=40, frozen=True):
    task: str
    observation: Observation


class Remembered(Event, tag=41, frozen=True):
    """Replaces all that the detectors know of a task; None clears it."""

    task: str
    memory: Memory | None

    def weight(self) -> int:
        return 100 * RECORD_OVERHEAD


# Workflows


class Definition(Event, tag=50, frozen=True):
    version: str
    source: bytes
    # It is dropped when no task in memory follows it, since each archived task has a copy. Those of format 1 do not.
    is_copied: bool = False

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.source)


class Visit(msgspec.Struct, array_like=True, frozen=True, gc=False):
    stage: str
    agent: str
    rule: str
    next: str
    attempts: int


class Run(Event, tag=51, frozen=True):
    task: str
    workflow: str
    version: str
    stage: str
    payload: bytes
    visits: dict[str, int]
    history: tuple[Visit, ...] = ()
    steps: int = 0
    rule: str = ""  # the rule whose steps are out
    rounds: int = 1  # multiplies the step and visit limits; a resume after reaching one adds 1
    guidance: str = ""
    due: float = 0.0  # when routing goes on, if it has been put off
    tried: bytes = b""  # as JSON, the rules of the stage that had failed to match by then

    def weight(self) -> int:
        return RECORD_OVERHEAD * (2 + len(self.history)) + len(self.payload) + len(self.guidance) + len(self.tried)


# "waiting" is a for_each branch whose turn has not come; "parked" is a step of a suspended task.
StepState = Literal["waiting", "queued", "leased", "backoff", "parked", "failed", "done"]


class Step(Event, tag=52, frozen=True):
    task: str
    id: int
    target: str  # the agent that the rule names
    item: bytes
    agent: str  # the target, or the fallback that has taken over
    state: StepState = "waiting"
    fallbacks_used: int = 0
    attempt: int = 0
    token: int = 0  # its place in the queue, and then its attempt's fence
    handle: str = ""
    failed_on: tuple[str, ...] = ()
    due: float = 0.0
    run_due: float = 0.0
    result: bytes = b""

    def weight(self) -> int:
        return 2 * RECORD_OVERHEAD + len(self.item) + len(self.result)


class StepsCleared(Event, tag=53, frozen=True):
    task: str


class Breaker(Event, tag=54, frozen=True):
    """An agent's failures since its last success."""

    agent: str
    tasks: tuple[str, ...] = ()
    handles: tuple[str, ...] = ()
    open_until: float = 0.0


# Escalations and the emergency stop


class Escalation(Event, tag=60, frozen=True):
    task: str
    id: int
    cause: bytes  # a Refusal of the contract
    opened_at: float
    link: int = 0
    arbiter: str = ""
    allowance_task: str = ""
    due: float = 0.0
    unannounced: bool = False  # its link's webhook has yet to accept it
    awaits_funds: bool = False  # raising the limit in its cause ends it

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.cause)


class EscalationEnded(Event, tag=61, frozen=True):
    task: str


class Paused(Event, tag=62, frozen=True):
    agent: str  # empty for the space
    since: float
    note: str
    paused_at: float = 0.0


class Unpaused(Event, tag=63, frozen=True):
    agent: str


class LabelsPaused(Event, tag=64, frozen=True):
    labels: tuple[Label, ...]
    paused_at: float
    note: str


class LabelsUnpaused(Event, tag=65, frozen=True):
    labels: tuple[Label, ...]


class Numbering(Event, tag=66, frozen=True):
    """How far the space's numbers run ahead of the wall clock; see `engine.numbering`."""

    lead: int


# Safe retries


class Receipt(Event, tag=70, frozen=True):
    """The reply to a lane's latest request, or to a request_id."""

    key: str
    number: int  # the request's number on its lane, or a digest of the request_id's content
    reply: bytes  # empty once a purge has removed it
    due: float

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.key) + len(self.reply)


class ReceiptEnded(Event, tag=71, frozen=True):
    key: str


def _any_event() -> object:
    union, *others = Event.__subclasses__()
    for kind in others:
        union |= kind  # type: ignore[assignment]
    return union


_encoder = msgspec.msgpack.Encoder()
_decoder: msgspec.msgpack.Decoder[list[Event]] = msgspec.msgpack.Decoder(list[_any_event()])  # type: ignore[misc]


def encode(events: Iterable[Event]) -> bytes:
    return _encoder.encode(events if isinstance(events, list) else list(events))


def decode(stored: bytes) -> list[Event]:
    return _decoder.decode(stored)


_undecoded = msgspec.msgpack.Decoder(list[msgspec.Raw])


def joined(*lists: bytes) -> bytes:
    """Encoded lists of events as one. Empty bytes stand for no list."""
    given = [stored for stored in lists if stored]
    return (
        given[0] if len(given) == 1 else _encoder.encode([it for stored in given for it in _undecoded.decode(stored)])
    )
