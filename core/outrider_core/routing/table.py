"""A workflow's routing table, as data. `checks` says whether one is sound; `matching` picks its rules."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

from outrider_core.units import Amount, Count, Seconds

SOURCE_FORMAT = 2
ACTIONS = ("target", "parallel", "goto", "escalate", "approval")


@dataclass(frozen=True)
class Rule:
    """If `condition` holds, or there is none, do exactly one of `ACTIONS`."""

    id: str
    condition: str | None = None
    target: str | None = None
    parallel: tuple[str, ...] = ()
    for_each: str | None = None
    into: str | None = None
    max_parallel: Count = 16
    # Empty lets the worker name any known stage.
    next: tuple[str, ...] = ()
    goto: str | None = None
    escalate: bool = False
    attempts: Count = 3
    timeout: Seconds = 300.0
    queue_timeout: Seconds = 600.0
    lease: Seconds = 30.0
    backoff: Seconds = 1.0
    fallback: tuple[str, ...] = ()
    join: Literal["all", "first"] | Count = "all"
    delay: Seconds | None = None
    approval: str | None = None
    deadline: Seconds | None = None
    default: str | None = None

    @property
    def runs_agents(self) -> bool:
        return bool(self.target or self.parallel)

    @property
    def has_branches(self) -> bool:
        return bool(self.parallel or self.for_each)

    @property
    def quorum(self) -> int:
        """How many branches must finish, or 0 for all."""
        return self.join if isinstance(self.join, int) else int(self.join == "first")


@dataclass(frozen=True)
class WorkflowLimits:
    """The limits of one run."""

    tokens: Amount | None = None
    turns: Amount | None = None
    tool_calls: Amount | None = None
    cost_micros: Amount | None = None
    time: Seconds | None = None
    steps: Count = 100
    visits: Count = 5
    items: Count = 10_000


@dataclass(frozen=True)
class Workflow:
    name: str
    start: str
    terminal: tuple[str, ...]
    stages: dict[str, tuple[Rule, ...]]
    limits: WorkflowLimits = field(default_factory=WorkflowLimits)
    profile: str = "default"

    @cached_property
    def source(self) -> bytes:
        """The stored form: canonical JSON that spells out every default, so a later release cannot change one."""
        return json.dumps({"format": SOURCE_FORMAT, **asdict(self)}, sort_keys=True, separators=(",", ":")).encode()

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.source).hexdigest()[:12]

    @classmethod
    def from_source(cls, source: bytes) -> Self:
        stored = json.loads(source)
        if (found := stored["format"]) > SOURCE_FORMAT:
            raise ValueError(f"the workflow is stored in format {found}; this release reads up to {SOURCE_FORMAT}")
        workflow = cls(
            name=stored["name"],
            start=stored["start"],
            terminal=tuple(stored["terminal"]),
            stages={stage: tuple(map(_stored_rule, rules)) for stage, rules in stored["stages"].items()},
            limits=WorkflowLimits(**stored["limits"]),
            profile=stored["profile"],
        )
        # The version must stay the same when a later release adds a field.
        vars(workflow)["source"] = source
        return workflow


def _stored_rule(stored: dict[str, Any]) -> Rule:
    fields: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
    return Rule(**fields)
