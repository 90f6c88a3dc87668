"""A model call in terms that no framework owns, and the sizes of its parts."""

import json
import string
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Json = dict[str, Any]

_LETTERS = (string.ascii_letters + " ").encode()
_ASCII = bytes(range(128))
_TOKENS_PER_PART = 3
_TOKENS_PER_ATTACHMENT = 2_000
_ATTACHMENT_TYPES = ("audio", "base64", "file", "image", "image_url", "input_audio", "input_file", "input_image", "url")


class Usage(NamedTuple):
    """`cached_tokens` are part of `input_tokens`."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0

    def fields(self, model: str) -> Json:
        cached = min(self.cached_tokens, self.input_tokens)
        total = self.input_tokens + self.output_tokens
        return {**self._asdict(), "cached_tokens": cached, "tokens": total, "model": model}


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any


class ToolResult(NamedTuple):
    id: str
    content: Any
    failed: bool | None = None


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
    continues: str | None = None  # the id of a reply whose context the provider keeps


@dataclass(slots=True)
class Reply:
    usage: Usage | None = None
    model: str = ""
    text: str = ""
    calls: Sequence[ToolCall] = ()
    hands_to: str = ""
    id: str = ""


class Exchange(ABC):
    """One request to an endpoint, and its answer."""

    def __init__(self, body: Json) -> None:
        self.body = body
        self.ending = False  # the model has finished, though its usage may be still to come
        self.ended = False

    @abstractmethod
    def prompt(self) -> Prompt: ...

    @abstractmethod
    def changes(self, cap: int | None, advice: str) -> Json:
        """The fields of the request to replace."""

    @abstractmethod
    def read(self, answer: Json) -> Reply: ...

    @abstractmethod
    def take(self, event: Json) -> bool:
        """Notes an event of a stream, and says whether the caller is to see it."""

    @abstractmethod
    def streamed(self) -> Reply: ...


def reported(input_tokens: int | None, output_tokens: int | None, cached_tokens: int | None = 0) -> Usage | None:
    """Frameworks give zeros where the provider gave nothing."""
    return Usage(input_tokens or 0, output_tokens or 0, cached_tokens or 0) if input_tokens or output_tokens else None


def estimate(*content: Any) -> int:
    """More tokens than common tokenizers give for prose, code or numbers, without needing any of them."""
    texts: list[str] = []
    fixed = sum(_gather(part, texts) for part in content)
    data = "".join(texts).encode(errors="replace")
    rest = data.translate(None, _LETTERS)
    wide = len(rest.translate(None, _ASCII))
    return fixed + (len(data) - len(rest) + 2) // 3 + len(rest) - wide // 3


def _gather(content: Any, texts: list[str]) -> int:
    """Collects the text in a request's part, and returns the tokens of all else in it."""
    if isinstance(content, str):
        texts.append(content)
        return _TOKENS_PER_PART
    if isinstance(content, Mapping):
        if content.get("type") in _ATTACHMENT_TYPES:
            return _TOKENS_PER_ATTACHMENT
        texts.extend(map(str, content))
        return sum(_gather(part, texts) for part in content.values())
    if isinstance(content, list | tuple):
        return sum(_gather(part, texts) for part in content)
    return 0 if content is None else _gather(str(content), texts)


def text_of(content: Any) -> str:
    """Text as it is, the text of a list of parts, and anything else as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list | tuple):
        return "\n".join(text_of(part.get("text", part) if isinstance(part, dict) else part) for part in content)
    return json.dumps(content, ensure_ascii=False, default=str, skipkeys=True)
