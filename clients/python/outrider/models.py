"""What the client's calls return: plain data. Durations are seconds, and times are seconds since the Unix epoch."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

State = Literal["running", "suspended", "done", "cancelled"]


@dataclass(slots=True)
class Entry:
    """One version of a key. `value` is bytes, or parsed JSON."""

    key: str
    value: Any
    version: int
    writer: str
    written_at: float
    expires_in: float | None = None
    deleted: bool = False
    writer_task: str = ""


class Put(NamedTuple):
    """One write of `put_many`, with the arguments of `put`."""

    key: str
    value: Any
    if_version: int | None = None
    overwrite: bool = False
    ttl: float | None = None


class Listing(list[Entry]):
    """Entries in key order. Watching from `revision` misses no later change."""

    revision: int = 0


@dataclass(frozen=True, slots=True)
class Lease:
    key: str
    holder: str
    token: int
    expires_in: float
    waiters: tuple[str, ...] = ()
    holder_task: str = ""
    waiter_tasks: tuple[str, ...] = ()
    prefix: bool = False


@dataclass(frozen=True, slots=True)
class Amounts:
    """None means that there is no limit."""

    tokens: int | None = None
    turns: int | None = None
    tool_calls: int | None = None
    cost_micros: int | None = None
    time: float | None = None


@dataclass(frozen=True, slots=True)
class Limit:
    """The limit that a call ran into. `task` has it, and may be an ancestor."""

    name: str
    value: float
    requested: float
    used: float
    held: float
    task: str
    label: str = ""


@dataclass(frozen=True, slots=True)
class Wait:
    """`agent` waits for a lock, a reply or a task named `target`, and only `blocked_by` can end that."""

    agent: str
    task: str
    kind: str
    target: str
    blocked_by: str
    blocked_by_task: str = field(default="", compare=False)  # a wait built without it still equals this one


@dataclass(frozen=True, slots=True)
class Excerpt:
    index: int
    sender: str
    recipient: str
    text: str


@dataclass(frozen=True, slots=True)
class Evidence:
    agents: tuple[str, ...] = ()
    excerpts: tuple[Excerpt, ...] = ()
    count: int = 0
    period: int = 0
    similarity: float = 0.0

    def __str__(self) -> str:
        return "\n".join(f"{quote.sender} to {quote.recipient}: {quote.text}" for quote in self.excerpts)


@dataclass(frozen=True, slots=True)
class Refusal:
    """A "no", or a warning of one. `reason` is a name from the contract's `Reason`, such as "token_limit"."""

    reason: str
    message: str
    key: str = ""
    current: Entry | None = None
    lock: Lease | None = None
    limit: Limit | None = None
    cycle: tuple[Wait, ...] = ()
    evidence: Evidence = field(default_factory=Evidence)
    retry_after: float | None = None


@dataclass(slots=True)
class Verdict:
    """`advice` is fit to show the model, and may come with an allowed message, as a warning."""

    allowed: bool
    advice: str
    remaining: Amounts
    tokens: int
    message_ids: tuple[str, ...]
    refusal: Refusal | None = None
    warnings: tuple[Refusal, ...] = ()
    would_refuse: tuple[Refusal, ...] = ()
    unknown_recipient: bool = False

    def __bool__(self) -> bool:
        return self.allowed

    @property
    def reason(self) -> str | None:
        return self.refusal.reason if self.refusal else None

    @property
    def evidence(self) -> Evidence | None:
        return self.refusal.evidence if self.refusal else None


@dataclass(slots=True)
class Spend:
    """What a settlement or a charge came to."""

    tokens: int
    cost_micros: int
    overrun_tokens: int = 0
    would_refuse: tuple[Refusal, ...] = ()


@dataclass(frozen=True, slots=True)
class Stop:
    """How often a rule stopped something or, with `shadow`, would have."""

    reason: str
    shadow: bool
    count: int
    message: str


@dataclass(frozen=True, slots=True)
class PeriodBudget:
    """A budget that starts again each period. `label` is NAME=VALUE, or empty for the space's own."""

    label: str
    per: str
    limits: Amounts
    spent: Amounts
    remaining: Amounts
    ends_at: float


@dataclass(frozen=True, slots=True)
class TaskStatus:
    """Spending includes the task's descendants'."""

    id: str
    state: State
    note: str
    profile: str
    labels: dict[str, str]
    limits: Amounts
    spent: Amounts
    held: Amounts
    remaining: Amounts
    unconfirmed_tokens: int
    overrun_tokens: int
    opened_at: float
    ended_at: float | None
    workflow: str
    workflow_version: str
    stage: str
    descendants: int
    stops: tuple[Stop, ...]
    estimated_tokens: int = 0
    unpriced_tokens: int = 0
    shadow: bool = False
    currency: str = ""
    budgets: tuple[PeriodBudget, ...] = ()
    pauses: tuple[str, ...] = ()
    suspended_descendants: int = 0
    escalation: int = 0
    awaits_approval: bool = False
    delay_ends_in: float | None = None

    @property
    def tokens_spent(self) -> int:
        return self.spent.tokens or 0


@dataclass(frozen=True, slots=True)
class FailedBranch:
    """A branch with no attempt left. `index` counts from 0, and `is_cut` tells that `item_json` is only its start."""

    index: int
    agent: str
    item_json: str
    is_cut: bool


@dataclass(frozen=True, slots=True)
class TraceEntry:
    sequence: int
    at: float
    kind: str
    agent: str
    text: str
    details: dict[str, Any]


@dataclass(frozen=True, slots=True)
class CostLine:
    """What one agent spent on one model in one task."""

    task: str
    agent: str
    model: str
    tokens: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost_micros: int
    turns: int
    tool_calls: int
    unconfirmed_tokens: int
    overrun_tokens: int
    overrun_cost_micros: int
    estimated_tokens: int = 0
    estimated_cost_micros: int = 0
    unpriced_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Message:
    """A message. `intended_for` is its group, or the agent it was meant for if it went to the supervisor."""

    id: str
    sequence: int
    deliveries: int
    sender: str
    recipient: str
    intended_for: str
    text: str
    sent_at: float


@dataclass(frozen=True, slots=True)
class Change:
    """A key as it is now, and as the agent last saw it, if it has."""

    entry: Entry
    seen: Entry | None


@dataclass(frozen=True, slots=True)
class Delta:
    """What an agent had not seen. `text` is the same, ready for a prompt, with changed values as diffs."""

    messages: tuple[Message, ...]
    changes: tuple[Change, ...]
    text: str

    def __bool__(self) -> bool:
        return bool(self.messages or self.changes)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Mail(Message):
    """A message that is not yet acknowledged: "queued", "delivered" or "dead"."""

    state: str


@dataclass(frozen=True, slots=True)
class Concern:
    """Something that is stuck, held or nearly used up. With a `count`, it stands for that many more of its kind."""

    space: str
    kind: str
    subject: str
    task: str
    message: str
    since: float
    used_share: float
    escalation: int
    count: int
    ends_at: float


@dataclass(frozen=True, slots=True)
class UsageRow:
    """What was spent under one combination of values, which are given by the fields that were asked for."""

    values: dict[str, str]
    tokens: int
    cost_micros: int
    currency: str
