"""Everything a config file can set. A space holds one immutable `Settings`, replaced whole on reload."""

from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Literal, Protocol

from annotated_types import Ge, Le

from outrider_core.detectors.settings import LoopSettings
from outrider_core.routing.table import Workflow
from outrider_core.units import Amount, Count, Seconds, Share, Size

KIB = 1024
MIB = 1024 * KIB
HOUR = 3600.0
DAY = 24 * HOUR

Mode = Literal["enforce", "shadow"]
ShadowRule = Literal[
    "token_limit",
    "turn_limit",
    "tool_call_limit",
    "cost_limit",
    "time_limit",
    "space_budget",
    "label_budget",
    "depth_limit",
    "descendant_limit",
    "talk",
    "rate_limit",
    "fan_out_limit",
    "repeat",
    "cycle",
    "near_repeat",
    "ping_pong",
    "polite_echo",
    "polling_deadline",
    "deadlock",
    "silence",
]
Rate = Annotated[Decimal, Ge(0), Le(1_000_000)]


@dataclass(frozen=True)
class Limits:
    """Bounds on what a space accepts and keeps."""

    value_bytes: Size = 2 * MIB
    name_bytes: Size = KIB
    json_depth: Annotated[int, Ge(1), Le(400)] = 100
    batch_operations: Count = 1_000
    mailbox_messages: Count = 100_000
    space_bytes: Size = 256 * MIB
    board_keys: Count | None = None
    history_versions: Annotated[int, Ge(0), Le(1_000)] = 10
    waiters: Count = 10_000
    spaces: Count = 10_000
    idle_space: Seconds = 300.0
    retry_window: Seconds = HOUR
    idle_task: Seconds = 7 * DAY
    retention: Seconds = 30 * DAY


@dataclass(frozen=True)
class Profile:
    """The limits and thresholds of one kind of task. `null` means no limit."""

    max_tokens: Amount | None = 20_000
    max_turns: Amount | None = 5
    max_tool_calls: Amount | None = None
    max_cost_micros: Amount | None = None
    max_time: Seconds | None = None
    max_depth: Amount = 8
    max_descendants: Amount | None = 100
    max_sends_per_minute: Count | None = None
    max_fan_out: Count | None = None
    count_cached_tokens: bool = True
    warn_at: Share = 0.8
    expired_holds: Literal["charge", "release"] = "charge"
    ack_timeout: Seconds = 30.0
    max_deliveries: Count = 5
    silence: Seconds | None = None
    mode: Mode | None = None
    loops: LoopSettings = field(default_factory=LoopSettings)


# The profiles that exist without a config. One of these names in a config starts from the values here.
BUILT_IN_PROFILES = {"default": Profile(), "proxy": Profile(max_tokens=None, max_turns=None, max_descendants=None)}


@dataclass(frozen=True)
class Rates:
    """Currency per million tokens, which is also micro-units per token. `web_search` is for a thousand searches.

    `cache_write_1h` defaults to `cache_write`, `audio_output` to `output`, and the other rates of tokens to `input`.
    """

    input: Rate
    output: Rate
    cached: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None
    audio_input: Rate | None = None
    audio_output: Rate | None = None
    web_search: Rate | None = None


@dataclass(frozen=True, kw_only=True)
class LongContext(Rates):
    """The rates for all of a call whose input is `above` this many tokens."""

    above: Count


@dataclass(frozen=True)
class Tier(Rates):
    long_context: LongContext | None = None


@dataclass(frozen=True)
class Price(Tier):
    """A call in a service tier that is not among `tiers` has the model's own rates."""

    tiers: dict[str, Tier] = field(default_factory=dict)


class PriceTable(Protocol):
    """The built-in prices, which are looked up outside the core."""

    def find(self, model: str, host: str, tier: str) -> Tier | None: ...
    def dearest(self) -> Tier: ...


@dataclass(frozen=True)
class SpaceBudget:
    """What all the tasks of a space may spend in one period, in UTC. `alert` tells the webhook at 80% and 100%."""

    per: Literal["hour", "day", "week", "month"]
    max_tokens: Amount | None = None
    max_cost_micros: Amount | None = None
    alert: bool = False


@dataclass(frozen=True)
class LabelBudget(SpaceBudget):
    """The same for the tasks of a space that have one value of a label."""

    alert: bool = True


@dataclass(frozen=True)
class Allowance:
    """What an arbiter may spend on a decision, and the most it may add to a task's limits."""

    tokens: Amount = 10_000
    turns: Amount = 10
    tool_calls: Amount = 20
    cost_micros: Amount = 0
    time: Seconds = 600.0


@dataclass(frozen=True)
class Link:
    """One link of the escalation chain: an arbiter agent, or else a person, told by `webhook` if there is one."""

    arbiter: str | None = None
    allowance: Allowance = field(default_factory=Allowance)
    webhook: str | None = None
    secret_env: str | None = None
    timeout: Seconds = 900.0


@dataclass(frozen=True)
class EscalationSettings:
    chain: tuple[Link, ...] = ()
    default: Literal["cancel", "finish", "resume", "wait"] = "wait"
    max_resumes: Amount = 3

    @cached_property
    def has_webhook(self) -> bool:
        return any(link.webhook for link in self.chain)


@dataclass(frozen=True)
class BreakerSettings:
    """When a workflow agent counts as broken: `failures` different tasks fail with no success between."""

    failures: Annotated[int, Ge(2), Le(1_000)] = 5
    cooldown: Seconds = 30.0


@dataclass(frozen=True)
class EmbedderSettings:
    """A sentence model for near repeats: a name on Hugging Face, or a folder."""

    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    timeout: Seconds = 1.0


@dataclass(frozen=True)
class Settings:
    mode: Mode = "enforce"
    shadow: frozenset[ShadowRule] = frozenset()
    profiles: dict[str, Profile] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)
    built_in_prices: bool | None = None  # by default only if there are no `prices`, which may be in another currency
    space_budgets: dict[str, SpaceBudget] = field(default_factory=dict)
    label_budgets: dict[str, dict[str, LabelBudget]] = field(default_factory=dict)
    currency: str = "USD"
    keep_text: bool = True
    agents: frozenset[str] | None = None
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    supervisor: str | None = None
    talk: Literal["anyone", "supervisor_only"] | frozenset[tuple[str, str]] = "anyone"
    escalation: EscalationSettings = field(default_factory=EscalationSettings)
    breaker: BreakerSettings = field(default_factory=BreakerSettings)
    embedder: EmbedderSettings | None = None
    workflows: dict[str, Workflow] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)

    def profile(self, name: str) -> Profile | None:
        return self.profiles.get(name) or BUILT_IN_PROFILES.get(name)
