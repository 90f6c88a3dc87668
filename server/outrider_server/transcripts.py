"""Reads recorded conversations: one JSON object a line, in Outrider's format or as OpenAI chat messages."""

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
    arguments: str | dict[str, Any] = ""


class _ToolCall(msgspec.Struct):
    function: _Function
    id: str = ""


class _OpenAIMessage(msgspec.Struct):
    role: str
    content: str | list[dict[str, Any]] | None = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | None = None


def read_transcripts(lines: Iterable[bytes]) -> Iterator[Transcript | BadLine]:
    """Each conversation, or what is wrong with its line. One without an `id` is named after its line."""
    for number, line in enumerate(lines, 1):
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
    return f"not JSON at column {error.pos + 1} ({error.msg}); each line must be one whole conversation"


def _parse(text: str, default_id: str) -> Transcript:
    # Logs cut texts in the middle of a surrogate pair, which json accepts and msgspec's own parser does not.
    line = msgspec.convert(json.loads(text), _Line)
    openai = _OpenAIReader()
    utterances = []
    now = 0.0
    for index, fields in enumerate(line.messages):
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


def _utterance(message: _Message, now: float) -> Utterance:
    if not abs(now) < 1e18:
        raise ValueError(f"`at` must be a number of seconds, not {now}")
    return Utterance(
        message.sender,
        message.receiver,
        message.text or "",
        message.kind or "chat",
        call_id="" if message.call_id is None else str(message.call_id),
        failed=message.failed,
        polling=bool(message.polling),
        at=now,
        broadcast=message.receiver == EVERYONE,
    )


class _OpenAIReader:
    """OpenAI messages name no recipient, and a result names only its call, so this remembers both."""

    def __init__(self) -> None:
        self._user, self._assistant = "user", "assistant"
        self._calls: dict[str, tuple[str, str]] = {}

    def read(self, message: _OpenAIMessage) -> Iterator[Utterance]:
        text = _text_of(message.content)
        if message.role in ("tool", "function"):
            call_id = message.tool_call_id or ""
            tool, agent = self._calls.get(call_id, ("tool", self._assistant))
            yield Utterance(
                tool if call_id in self._calls else message.name or tool, agent, text, "tool_result", call_id
            )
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
            tool, arguments = call.function.name, call.function.arguments
            self._calls[call.id] = tool, agent
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            yield Utterance(agent, tool, text, "tool_call", call.id)


def _text_of(content: str | list[dict[str, Any]] | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    # A part that is not text, such as an image, still tells one message from another.
    return "\n".join(text if isinstance(text := part.get("text"), str) else json.dumps(part) for part in content)
