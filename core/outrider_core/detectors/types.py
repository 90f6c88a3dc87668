"""What goes into the detectors, and what comes out."""

from typing import Literal

from msgspec import Struct

from outrider_core.state.observation import Observation

Kind = Literal["chat", "tool_call", "tool_result"]
Reason = Literal["repeat", "cycle", "near_repeat", "ping_pong", "polite_echo", "polling_deadline"]


class Utterance(Struct, frozen=True, gc=False):
    """One message. A tool's name is the recipient of its call and the sender of its result."""

    sender: str
    recipient: str
    text: str
    kind: Kind = "chat"
    call_id: str = ""
    failed: bool | None = None  # None: judge it from the result's text
    polling: bool = False
    at: float = 0.0  # seconds, on any clock that does not run backwards
    vector: bytes | None = None  # a unit vector of float32, from the caller or a sentence model
    broadcast: bool = False  # the recipient is a group, so its `audience` receives it, or else every agent
    audience: tuple[str, ...] = ()
    intended_for: str = ""  # the agent that the sender named, if the message goes to another


class Step(Struct, gc=False):
    """A message once its progress has been judged, for the rules to weigh."""

    seen: Observation
    why: str  # the reason that it is progress, or is not
    earlier: Observation | None = None  # the message or call that it repeats or restates
    closeness: float = 1.0
    is_waiting: bool = False
    now: float = 0.0


class Excerpt(Struct, frozen=True, gc=False):
    """The start of a message, and its place among those that the conversation has taken in."""

    index: int
    sender: str
    recipient: str
    text: str


class Finding(Struct, frozen=True):
    """A loop, or with `stop` false, a warning that one is forming."""

    reason: Reason
    stop: bool
    summary: str
    advice: str  # fit to show the model
    agents: tuple[str, ...]
    excerpts: tuple[Excerpt, ...]
    count: int
    period: int
    similarity: float
    why: str = ""  # what its last message was judged to be
