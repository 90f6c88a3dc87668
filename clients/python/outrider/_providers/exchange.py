"""A model call in terms that no provider or framework owns."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
        """The fields of the request to replace, as for the next three."""
        return self.advised_after({len(self.history()) - 1: advice})

    def advised_after(self, advice: Mapping[int, str]) -> Json:
        """`advice` is by the place in the history that it follows."""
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
        """An answer of the wrong shape has been paid for too."""
        try:
            return self.read()
        except MALFORMED:
            return Reply(usage_in(self.answer.get("usage")), unshown=[self.answer])


def object_in(data: bytes) -> Json:
    """Empty unless it is a JSON object. Whoever reads it after us reports that in their own way."""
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
