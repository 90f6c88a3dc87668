"""Workflow runs and their steps."""

from typing import Literal

import msgspec

from outrider_core.state.events.base import RECORD_OVERHEAD, Event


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
    rule: str = ""  # the rule whose steps are out, or whose delay is passing
    rounds: int = 1  # multiplies the step and visit limits; a resume after reaching one adds 1
    guidance: str = ""
    due: float = 0.0  # when routing goes on, if it has been put off or is delayed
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
