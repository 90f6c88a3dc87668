"""Reads the messages of one conversation, in whichever dialect each was logged."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from outrider._providers import messages as anthropic
from outrider._providers import responses
from outrider._providers.exchange import ToolCall, ToolResult
from outrider_core.detectors import Utterance

EVERYONE = "group"

_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}
# Blocks of content that are not something said.
_UNSAID = ("tool_use", "tool_result", "tool_call", "function_call", "thinking", "redacted_thinking", "reasoning")
# How the types of the Responses API's items end, other than messages and those that have a `call_id`.
_ITEM_ENDINGS = (
    *("reasoning", "_call", "compaction", "compaction_trigger", "item_reference", "configuration_update"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "tool_search_output"),
    *("reasoning_deadline", "current_time_reminder"),
)


class _Message(msgspec.Struct):
    sender: str
    receiver: str
    text: str | None
    kind: Literal["chat", "tool_call", "tool_result"] | None = None
    call_id: str | int | None = None
    failed: bool | None = None
    polling: bool | None = None
    at: float | None = None
    reached: tuple[str, ...] = ()


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: Any = None
    args: Any = None  # in LangChain
    input: str | None = None  # of a custom tool


class _ToolCall(_Function):
    function: _Function | None = None
    custom: _Function | None = None
    id: str | int | None = None


class _Turn(msgspec.Struct):
    role: str
    content: Any = None
    refusal: str | None = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | int | None = None
    id: Any = None
    status: Any = None
    error: Any = None
    stop_reason: Any = None
    phase: Any = None


# Most fields are optional, so a `Kind` or a `toolCalls` from another language's serialiser would go unnoticed.
_FIELDS = {name.replace("_", ""): name for name in ("messages", *_Message.__struct_fields__, *_Turn.__struct_fields__)}


def respelt(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    known = {_FIELDS.get(key.lower().replace("_", ""), key): value for key, value in fields.items()} | fields
    return known | {key: known[key].lower() for key in ("kind", "role") if isinstance(known.get(key), str)}


def is_message(record: Any) -> bool:
    """Is this one message, or one event of a coding agent's log, and not a whole conversation?"""
    if not isinstance(record, dict) or isinstance(record.get("messages"), list):
        return False
    keys, kind = record.keys(), str(record.get("type"))
    is_event = "type" in keys and keys & {"payload", "sessionId", "leafUuid", "messageId", "call_id", "kwargs"}
    return bool(keys & {"role", "sender"} or is_event or kind in _LANGCHAIN_ROLES or kind.endswith(_ITEM_ENDINGS))


class MessageReader:
    """Providers' messages name no recipient, and a result names only its call, so this remembers both."""

    def __init__(self) -> None:
        self._user, self._assistant = "user", "assistant"
        self._calls: dict[str, tuple[str, str]] = {}
        self._now = 0.0

    def read(self, record: Any) -> list[Utterance]:
        """Raises `ValueError` for a message that it cannot read."""
        if not is_message(fields := respelt(record)):
            raise ValueError("it has neither a `role` nor a `sender`")
        self._note_time(fields)
        if "sender" in fields:
            return [replace(_utterance(msgspec.convert(fields, _Message)), at=self._now)]
        try:
            return [replace(said, at=self._now) for said in self._from_provider(_unwrapped(fields))]
        except (AttributeError, TypeError) as error:
            raise ValueError(f"a field has the wrong type: {error}") from None

    def _note_time(self, fields: dict[str, Any]) -> None:
        if isinstance(at := fields.get("at"), int | float):
            if not abs(at) < 1e18:
                raise ValueError(f"`at` must be a number of seconds, not {at}")
            self._now = float(at)
        elif isinstance(stamp := fields.get("timestamp"), str):
            with suppress(ValueError, OverflowError, OSError):
                self._now = datetime.fromisoformat(stamp).timestamp()

    def _from_provider(self, fields: dict[str, Any]) -> Iterator[Utterance]:
        if "role" in fields:
            yield from self._from_turn(msgspec.convert(fields, _Turn))
        elif responses.is_result(fields):
            yield self._result(ToolResult(_id(fields.get("call_id")), fields.get("output")))
        else:
            yield from (self._call(self._assistant, call) for call in responses.calls_in([fields]))

    def _from_turn(self, turn: _Turn) -> Iterator[Utterance]:
        text = _text_of(turn.content) or turn.refusal or ""
        if turn.role in ("tool", "function"):
            failed = turn.status == "error" or turn.error is True or None
            call_id = turn.tool_call_id if turn.tool_call_id is not None else turn.id
            yield self._result(ToolResult(_id(call_id), turn.content, failed), turn.name)
            return
        if turn.role in ("system", "developer"):
            return
        if turn.role not in ("user", "assistant"):
            raise ValueError(f"unknown role {turn.role!r}")
        speaker, is_user = turn.name or turn.role, turn.role == "user"
        self._user, self._assistant = (speaker, self._assistant) if is_user else (self._user, speaker)
        blocks = anthropic.blocks_of(turn.content) if isinstance(turn.content, list) else []
        yield from map(self._result, reversed(list(anthropic.results_in([{"content": blocks}]))))
        calls = _calls_of(turn) or anthropic.calls_in(blocks)
        if text or not (calls or blocks):
            # Words that come with a call are the model thinking aloud.
            is_aside = calls or turn.stop_reason == "tool_use" or turn.phase == "commentary"
            yield Utterance(speaker, speaker if is_aside else self._assistant if is_user else self._user, text)
        yield from (self._call(speaker, call) for call in calls)

    def _call(self, agent: str, call: ToolCall) -> Utterance:
        self._calls[_id(call.id)] = str(call.name), agent
        return Utterance(agent, str(call.name), _as_text(call.arguments), "tool_call", _id(call.id))

    def _result(self, result: ToolResult, name: str | None = None) -> Utterance:
        call_id = _id(result.id)
        tool, agent = self._calls.get(call_id, ("tool", self._assistant))
        tool = tool if call_id and call_id in self._calls else name or tool
        return Utterance(tool, agent, _text_of(result.content), "tool_result", call_id, result.failed and True)


def _unwrapped(fields: dict[str, Any]) -> dict[str, Any]:
    """The message inside an event of Claude Code's or Codex's, or inside one of LangChain's ways of saving it."""
    if "payload" in fields:
        return dict(fields["payload"]) if fields["type"] == "response_item" else {}
    if "role" in fields:
        return fields
    if isinstance(message := fields.get("message"), dict):
        return {**message, "name": fields.get("agentId")} if message.get("role") == "assistant" else message
    inner = fields.get("kwargs") or fields.get("data") or fields
    kind = str(inner.get("type") or fields["type"]).lower().removesuffix("messagechunk")
    return {**inner, "role": _LANGCHAIN_ROLES[kind]} if kind in _LANGCHAIN_ROLES and "content" in inner else fields


def _calls_of(turn: _Turn) -> list[ToolCall]:
    calls = []
    for call in turn.tool_calls or ([_ToolCall(function=turn.function_call)] if turn.function_call else []):
        if (tool := call.function or call.custom or call).name is None:
            raise ValueError("a tool call needs a `name`, by itself or under `function`")
        calls.append(
            ToolCall(_id(call.id), tool.name, tool.input or (tool.args if tool.arguments is None else tool.arguments))
        )
    return calls


def _utterance(message: _Message) -> Utterance:
    is_diverted = len(message.reached) == 1
    return Utterance(
        message.sender,
        message.reached[0] if is_diverted else message.receiver,
        message.text or "",
        message.kind or "chat",
        call_id=_id(message.call_id),
        failed=message.failed,
        polling=bool(message.polling),
        broadcast=len(message.reached) > 1 or (message.receiver == EVERYONE and not is_diverted),
        audience=() if is_diverted else message.reached,
        intended_for=message.receiver if is_diverted else "",
    )


def _id(written: object) -> str:
    return "" if written is None else str(written)


def _text_of(content: Any) -> str:
    if not isinstance(content, list):
        return _as_text(content)
    return "\n".join(_text_of_part(it) for it in content if not (isinstance(it, dict) and it.get("type") in _UNSAID))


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
