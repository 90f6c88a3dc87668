"""A model call in terms that no provider or framework owns."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from outrider._providers.usage import Usage, usage_in

Json = dict[str, Any]

# What reading a body raises if its shape is not the API's.
MALFORMED = (AttributeError, TypeError, ValueError, LookupError, RecursionError)
# A reply that must be shorter than this is not worth paying for.
LEAST_USEFUL_OUTPUT = 256
AUTHORS: dict[str | None, str] = {"assistant": "model", "user": "user"}


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any


class ToolResult(NamedTuple):
    id: str
    content: Any
    failed: bool | None = None


class Message(NamedTuple):
    """An item of a request's history. A model's turn may take several."""

    author: str  # "model", "user", or "" for instructions and tools
    text: str = ""
    results: Sequence[ToolResult] = ()


@dataclass(slots=True)
class Prompt:
    """`results` are newest first. `news` is the last message, unless that is a tool's result."""

    model: str
    tokens: int
    cap: int | None
    results: Iterable[ToolResult] = ()
    news: Any = None
    takes_advice: bool = True
    choices: int = 1
    continues: str = ""  # the name of context that the provider stores
    least_cap: int | None = LEAST_USEFUL_OUTPUT  # None if the provider would reject any cap of ours
    longest_output: int | None = None  # where that does not depend on the model
    tier: str = ""
    caches: str = ""  # "5m" or "1h", if it asks for its input to be cached
    host: str = ""

    def without_reply(self, longest_output: int = 0) -> Self:
        """For a call in which the model answers nobody, so that neither advice nor a cap applies."""
        self.takes_advice, self.least_cap, self.longest_output = False, None, longest_output
        return self


@dataclass(slots=True)
class Reply:
    usage: Usage | None = None
    model: str = ""
    text: str = ""
    calls: Sequence[ToolCall] = ()
    hands_to: str = ""
    context: str = ""  # the name under which the provider now stores the conversation
    parts: Sequence[Usage] = ()  # billed as well as `usage`
    unshown: Sequence[Any] = ()  # other output that came, such as reasoning, for an estimate
    is_partial: bool = False  # it broke off before the provider had counted its output


class Exchange(ABC):
    """One request to an endpoint, and as much of its answer as has come."""

    cap_fields: tuple[str, ...] = ()
    history_field = "messages"

    def __init__(self, body: Json, url: str = "") -> None:
        self.body, self.url = body, url
        self.answer: Json = {}
        self.ending = False  # the model has finished, though its usage may be still to come
        self.ended = False
        # Its answer cannot be seen, as when the provider works on in the background.
        self.is_unreadable = bool(body.get("background")) and not body.get("stream")

    @abstractmethod
    def prompt(self) -> Prompt:
        """Its `tokens` are 0, since measuring them takes time; see `tokens`."""

    @abstractmethod
    def tokens(self) -> int:
        """An estimate of the input."""

    @abstractmethod
    def read(self) -> Reply: ...

    def take(self, event: Json) -> bool:
        """Notes an event of a stream, and says whether the caller is to see it."""
        return True

    def history(self) -> list[Any]:
        """Oldest first. `message` reads an item."""
        return self.body.get(self.history_field) or []

    def message(self, item: Json) -> Message:
        return Message(AUTHORS.get(item.get("role"), ""), text_of(item.get("content")))

    def followed_by(self, item: Json, advice: str) -> list[Json]:
        return [item, {"role": "user", "content": advice}]

    def advised(self, advice: str) -> Json:
        """Like `advised_after`, `asking_for_usage` and `capped`, it returns the request's fields to replace."""
        return self.advised_after({self.advice_place(): advice})

    def advice_place(self) -> int:
        """The index in the history of the item that new advice follows."""
        return len(self.history()) - 1

    def advised_after(self, advice: Mapping[int, str]) -> Json:
        """Each key of `advice` is the index in the history of the item that its text follows."""
        items = list(self.history())
        for place in sorted(advice, reverse=True):
            items[place : place + 1] = self.followed_by(items[place], advice[place])
        return {self.history_field: items}

    def asking_for_usage(self) -> Json:
        return {}

    def capped(self, cap: int) -> Json:
        return dict.fromkeys([name for name in self.cap_fields if self.body.get(name)] or self.cap_fields[:1], cap)

    def own_cap(self) -> int | None:
        return next((int(cap) for cap in map(self.body.get, self.cap_fields) if cap and int(cap) > 0), None)

    def choose_cap_field(self) -> None:
        """Makes `capped` use the field that the most servers know, unless this one would reject it."""
        return

    def take_back(self, cap: int, own: int | None) -> None:
        """Undoes a cap that a framework was asked to add, since it may have used a field that the provider rejects."""
        ours = [name for name in self.cap_fields if self.body.get(name) == cap]
        self.body = {
            name: own if name in ours else value for name, value in self.body.items() if own or name not in ours
        }

    def reply(self) -> Reply:
        """As `read`, but it does not raise: an answer of the wrong shape is billed too, so it must be charged."""
        try:
            return self.read()
        except MALFORMED:
            return Reply(usage_in(self.answer.get("usage")), unshown=[self.answer])


def last_turn_in(history: Sequence[Mapping[str, Any]]) -> int:
    """The index of the last item that is not an instruction. Programs add those, such as the time, after a result."""
    turns = (at for at in reversed(range(len(history))) if history[at].get("role") not in ("system", "developer"))
    return next(turns, len(history) - 1)


def object_in(data: bytes) -> Json:
    """Empty unless `data` is a JSON object. Reporting bad JSON is left to the provider or the caller's library."""
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def text_of(content: Any) -> str:
    """Text as it is, the text of a list of parts, and anything else as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list | tuple):
        return "\n".join(text_of(part.get("text", part) if isinstance(part, dict) else part) for part in content)
    return json.dumps(content, ensure_ascii=False, default=str, skipkeys=True)
