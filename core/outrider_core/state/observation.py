"""What is kept of one message. This is a stored format: add fields only at the end, with defaults."""

from typing import Literal

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

Outcome = Literal["ok", "failed", "not_found", "exhausted", "throttled"]

LONGEST_NAME = 80


def short_name(name: str) -> str:
    """A name of bounded length, still unlike any other."""
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME - 17]}~{xxh3_64_hexdigest(name.encode(errors='replace'))}"


class Shape(Struct, frozen=True, array_like=True, gc=False):
    """Enough of a text to tell how far another one is from it."""

    vector: bytes  # the built-in one, packed
    sketch: bytes
    length: int  # in words
    words: int  # distinct words of substance
    substance: int  # a digest of those words, in order
    figures: int  # a digest of its numbers and ids
    start: int  # a digest of the opening of a long text; else 0
    bare: int  # a digest that ignores comments and spacing; 0 for a single line of chat
    body: int  # the same without the first line, which often only announces a draft; 0 unless it has comments
    terms: bytes = b""  # two bytes for each word of substance, or for a sample of them


class Observation(Struct, frozen=True, array_like=True, gc=False):
    """One message, with what the detectors made of it. Applying it therefore needs no settings."""

    kind: Literal["chat", "tool_call", "tool_result", "board"]
    index: int
    sender: str
    recipient: str
    excerpt: str
    act: int  # a digest of what was said or called, and to whom; a result has its call's
    topic: int  # the same for a message and its restatements; for a result, a digest of call and answer
    shape: Shape | None = None
    count: int = 1  # exact occurrences without progress
    near_count: int = 1  # the same, with restatements and variations
    streak: int = 0  # courtesies, rejections or fruitless calls in a row
    since: float = 0.0  # when the first of those occurrences came
    progress: bool = False  # for a call: it is new, and counts as progress until its result says otherwise
    broadcast: bool = False
    polling: bool = False
    pause: bool = False  # a call that waits, like `sleep 60`
    draws: bool = False  # a call that takes the next item
    courteous: bool = False
    objection: bool = False
    call_id: int = 0
    unpaged: int = 0  # a call's digest without page numbers and attempt counters
    answers: int = -1  # the index of a result's call
    gist: int = 0  # a digest of a result's text, or of a call without its comments
    outcome: Outcome = "ok"
    news: bool = False  # chat that is progress, and not just the words of the exchange in another order
    novelty: float = 1.0  # the share of new terms in chat that could be part of a stall; else 1
    audience: tuple[str, ...] = ()  # the members of the group; a broadcast without them reaches everyone
    relayed: bool = False  # it was sent in another task, and is only received in this one
    skeleton: int = 0  # a digest of a result without the words that hold digits
    numbered: bytes = b""  # this and `line_tags` come from `native.lines`
    line_tags: bytes = b""
    terms: bytes = b""  # a result's own, since its `shape` is its call's
    stale: int = 0  # results in a row that showed the agent nothing new
    doubtful: bool = False  # the same result again would be weak evidence of a loop
    is_renumbered: bool = False  # a result that differs from its call's last one only in incidental values
    at: float = 0.0  # when a call was made

    @property
    def agent(self) -> str:
        """The agent behind this message. For a tool's result, that is the agent that called the tool."""
        return self.recipient if self.kind == "tool_result" else self.sender
