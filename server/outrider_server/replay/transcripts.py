"""Reads recorded conversations: one JSON object a line, in Outrider's format or as OpenAI chat messages."""

import codecs
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from outrider_core.detectors import Utterance

EVERYONE = "group"


@dataclass(frozen=True)
class Transcript:
    id: str | int
    # Each utterance has the index of its message. An OpenAI message with tool calls makes several.
    utterances: list[tuple[int, Utterance]]


@dataclass(frozen=True)
class BadLine:
    number: int
    cause: str


class _Line(msgspec.Struct):
    messages: list[dict[str, Any]]
    id: str | int | None = None


class _Message(msgspec.Struct):
    sender: str
    receiver: str
    text: str | None
    kind: Literal["chat", "tool_call", "tool_result"] | None = None
    call_id: str | int | None = None
    failed: bool | None = None
    polling: bool | None = None
    at: float | None = None


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None
    input: str | None = None  # of a custom tool


class _ToolCall(msgspec.Struct):
    function: _Function | None = None
    custom: _Function | None = None
    id: str | int | None = None


class _OpenAIMessage(msgspec.Struct):
    role: str
    content: Any = None
    refusal: str | None = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | int | None = None


# Most fields are optional, so a `Kind` or a `toolCalls` from another language's serialiser would go unnoticed.
_FIELDS = {
    name.replace("_", ""): name for shape in (_Line, _Message, _OpenAIMessage) for name in shape.__struct_fields__
}


def read_transcripts(lines: Iterable[bytes]) -> Iterator[Transcript | BadLine]:
    """Each conversation, or what is wrong with its line. One without an `id` is named after its line."""
    for number, line in enumerate(lines, 1):
        if number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield BadLine(1, "the file is UTF-16; save it as UTF-8 (in PowerShell: Set-Content -Encoding utf8)")
            return
        try:
            text = line.decode("utf-8-sig")
            if text.strip():
                yield _parse(text, f"line-{number}")
        except UnicodeDecodeError as error:
            yield BadLine(number, f"byte {error.start + 1} is not UTF-8; save the file as UTF-8")
        except json.JSONDecodeError as error:
            yield BadLine(number, _json_problem(error))
        except RecursionError:
            yield BadLine(number, "the JSON is nested too deeply")
        except ValueError as error:
            yield BadLine(number, str(error))


def _json_problem(error: json.JSONDecodeError) -> str:
    if "\0" in error.doc:
        return "it holds NUL bytes, as UTF-16 does; save the file as UTF-8"
    if error.msg == "Extra data" and error.doc[error.pos - 1] == "\r":
        return "its lines end with CR alone; save the file with LF or CRLF"
    return f"not JSON at column {error.pos + 1} ({error.msg}); each line must be one whole conversation"


def _parse(text: str, default_id: str) -> Transcript:
    # Logs cut texts in the middle of a surrogate pair, which json accepts and msgspec's own parser does not.
    line = msgspec.convert(_respelt(json.loads(text)), _Line)
    openai = _OpenAIReader()
    utterances = []
    now = 0.0
    for index, fields in enumerate(map(_respelt, line.messages)):
        try:
            if "role" in fields and "sender" not in fields:
                utterances += [(index, said) for said in openai.read(msgspec.convert(fields, _OpenAIMessage))]
            else:
                message = msgspec.convert(fields, _Message)
                now = now if message.at is None else message.at
                utterances.append((index, _utterance(message, now)))
        except ValueError as error:
            raise ValueError(f"message {index}: {error}") from None
    return Transcript(default_id if line.id is None else line.id, utterances)


def _respelt(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    known = {_FIELDS.get(key.lower().replace("_", ""), key): value for key, value in fields.items()} | fields
    return known | {key: known[key].lower() for key in ("kind", "role") if isinstance(known.get(key), str)}


def _utterance(message: _Message, now: float) -> Utterance:
    if not abs(now) < 1e18:
        raise ValueError(f"`at` must be a number of seconds, not {now}")
    return Utterance(
        message.sender,
        message.receiver,
        message.text or "",
        message.kind or "chat",
        call_id=_id(message.call_id),
        failed=message.failed,
        polling=bool(message.polling),
        at=now,
        broadcast=message.receiver == EVERYONE,
    )


def _id(written: str | int | None) -> str:
    return "" if written is None else str(written)


class _OpenAIReader:
    """OpenAI messages name no recipient, and a result names only its call, so this remembers both."""

    def __init__(self) -> None:
        self._user, self._assistant = "user", "assistant"
        self._calls: dict[str, tuple[str, str]] = {}

    def read(self, message: _OpenAIMessage) -> Iterator[Utterance]:
        text = _text_of(message.content) or message.refusal or ""
        if message.role in ("tool", "function"):
            call_id = _id(message.tool_call_id)
            tool, agent = self._calls.get(call_id, ("tool", self._assistant))
            if not (call_id and call_id in self._calls):
                tool = message.name or tool
            yield Utterance(tool, agent, text, "tool_result", call_id)
        elif message.role == "assistant":
            yield from self._from_assistant(message, text)
        elif message.role == "user":
            self._user = message.name or "user"
            yield Utterance(self._user, self._assistant, text)
        elif message.role not in ("system", "developer"):
            raise ValueError(f"unknown role {message.role!r}")

    def _from_assistant(self, message: _OpenAIMessage, text: str) -> Iterator[Utterance]:
        agent = self._assistant = message.name or "assistant"
        calls = message.tool_calls or ([_ToolCall(message.function_call)] if message.function_call else [])
        if text or not calls:
            # Words that come with a call are the model thinking aloud.
            yield Utterance(agent, agent if calls else self._user, text)
        for call in calls:
            if (tool := call.function or call.custom) is None:
                raise ValueError("a tool call needs `function`, with its `name` and `arguments`")
            self._calls[_id(call.id)] = tool.name, agent
            yield Utterance(agent, tool.name, tool.input or _as_text(tool.arguments), "tool_call", _id(call.id))


def _text_of(content: Any) -> str:
    return "\n".join(map(_text_of_part, content)) if isinstance(content, list) else _as_text(content)


def _text_of_part(part: Any) -> str:
    match part:
        case {"type": str(), "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
    # A part that is not text, such as an image, still tells one message from another.
    return _as_text(part)


def _as_text(value: Any) -> str:
    """Logs often hold arguments and results as they were before being serialised."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
