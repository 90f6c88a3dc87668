"""OpenAI's client, metered: `guard(OpenAI(), coder)`."""

from typing import Any, Literal, TypeVar, Unpack

from outrider.adapters._shared import responses
from outrider.adapters._shared.board import BoardTools
from outrider.adapters._shared.exchange import Prompt, Reply, ToolCall, ToolResult, estimate, reported, text_of
from outrider.adapters._shared.extras import needs
from outrider.adapters._shared.meter import Meter, ModelCall
from outrider.adapters._shared.options import Options
from outrider.adapters._shared.reporter import AnyAgent
from outrider.adapters._shared.sdk import Exchange, Json, guard_requests
from outrider.errors import InvalidCall

with needs("openai"):
    import openai

__all__ = ["board_tools", "guard"]

_Client = TypeVar("_Client", bound=openai.OpenAI | openai.AsyncOpenAI)


def guard(client: _Client, agent: AnyAgent, **options: Unpack[Options]) -> _Client:
    """A copy of the client whose model calls spend from the agent's task, and raise `Stopped` when they must end."""
    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise TypeError(f"expected an OpenAI or AsyncOpenAI client, not {type(client).__name__}")
    meter = Meter.of_agent(agent, options)
    guarded: _Client = guard_requests(client, meter, _ENDPOINTS, isinstance(client, openai.OpenAI))
    return guarded


def board_tools(agent: AnyAgent, api: Literal["chat", "responses"] = "chat") -> BoardTools:
    """The task's board, for `tools=`. Run the model's calls with its `call` or `acall`."""
    if api == "chat":
        return BoardTools(agent, lambda tool: {"type": "function", "function": tool.definition("parameters")})
    if api == "responses":
        return BoardTools(agent, lambda tool: {"type": "function", **tool.definition("parameters")})
    raise InvalidCall(f'api must be "chat" or "responses", not {api!r}')


class _Chat(Exchange):
    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self._stream_options = body.get("stream_options") or {}
        self._answer: Json = {}
        self._text: list[str] = []
        self._calls: dict[int, Json] = {}
        self._unfinished = body.get("n") or 1

    def prompt(self) -> Prompt:
        body = self.body
        messages = body.get("messages") or [{}]
        last = messages[-1]
        return Prompt(
            body.get("model") or "",
            estimate(messages, body.get("prompt"), body.get("tools"), body.get("response_format")),
            body.get("max_completion_tokens") or body.get("max_tokens"),
            (ToolResult(it["tool_call_id"], it.get("content")) for it in reversed(messages) if "tool_call_id" in it),
            news=None if last.get("role") == "tool" else last.get("content"),
            takes_advice=last.get("role") not in (None, "assistant"),
            choices=body.get("n") or 1,
        )

    def changes(self, call: ModelCall) -> Json:
        changes: Json = {"max_completion_tokens": call.cap} if call.cap else {}
        if call.advice:
            changes["messages"] = [*self.body["messages"], {"role": "user", "content": call.advice}]
        if self.body.get("stream"):
            changes["stream_options"] = {**self._stream_options, "include_usage": True}
        return changes

    def read(self, answer: Json) -> Reply:
        usage, choice = answer.get("usage") or {}, (answer.get("choices") or [{}])[0]
        message, cached = choice.get("message") or {}, (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        calls = [(it.get("id"), it.get("function") or it.get("custom") or {}) for it in message.get("tool_calls") or ()]
        return Reply(
            reported(usage.get("prompt_tokens"), usage.get("completion_tokens"), cached),
            answer.get("model") or "",
            text_of(message.get("content") or choice.get("text")),
            [ToolCall(id or "", it.get("name") or "", it.get("arguments") or it.get("input")) for id, it in calls],
        )

    def take(self, event: Json) -> bool:
        self._answer.update((name, event[name]) for name in ("model", "usage") if event.get(name))
        for choice in event.get("choices") or ():
            self._unfinished -= bool(choice.get("finish_reason"))
            if not choice.get("index"):
                self._take_delta(choice.get("delta") or {"content": choice.get("text")})
        self.ending = self._unfinished <= 0
        return bool(event.get("choices") or not event.get("usage") or self._stream_options.get("include_usage"))

    def _take_delta(self, delta: Json) -> None:
        self._text.append(text_of(delta.get("content")))
        for part in delta.get("tool_calls") or ():
            call = self._calls.setdefault(part.get("index") or 0, {"function": {"name": "", "arguments": ""}})
            call["id"] = part.get("id") or call.get("id")
            for field in ("name", "arguments"):
                call["function"][field] += (part.get("function") or {}).get(field) or ""

    def streamed(self) -> Reply:
        message = {"content": "".join(self._text), "tool_calls": self._calls.values()}
        return self.read({**self._answer, "choices": [{"message": message}]})


class _Completion(_Chat):
    def prompt(self) -> Prompt:
        prompt, given = super().prompt(), self.body.get("prompt")
        is_batch = isinstance(given, list) and given and not isinstance(given[0], int)
        prompt.cap = prompt.cap or 16  # the API's default
        prompt.choices = (self.body.get("best_of") or prompt.choices) * (len(self.body["prompt"]) if is_batch else 1)
        return prompt


class _Response(Exchange):
    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self._answer: Json = {}
        self._deltas: list[str] = []

    def prompt(self) -> Prompt:
        get = self.body.get
        items, rest = responses.items_of(get("input")), (get("instructions"), get("tools"), get("text"))
        return responses.prompt_of(
            get("model") or "", items, get("max_output_tokens"), get("previous_response_id"), rest
        )

    def changes(self, call: ModelCall) -> Json:
        get = self.body.get
        changes: Json = {"max_output_tokens": call.cap} if call.cap else {}
        if call.advice:
            stored = bool(get("previous_response_id") or get("conversation")) and not get("prompt")
            instructions, items = responses.advised(get("instructions"), get("input"), call.advice, stored)
            changes.update({"instructions": instructions} if stored else {"input": items})
        return changes

    def read(self, answer: Json) -> Reply:
        usage, output = answer.get("usage") or {}, answer.get("output") or ()
        cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
        return Reply(
            reported(usage.get("input_tokens"), usage.get("output_tokens"), cached),
            answer.get("model") or "",
            responses.text_in(output) or "".join(self._deltas),
            responses.calls_in(output),
            id=answer.get("id") or "",
        )

    def take(self, event: Json) -> bool:
        self._answer = event.get("response") or self._answer
        if event.get("type") == "response.output_text.delta":
            self._deltas.append(text_of(event.get("delta")))
        self.ended |= event.get("type") in ("response.completed", "response.incomplete", "response.failed")
        return True

    def streamed(self) -> Reply:
        return self.read(self._answer)


class _Compaction(_Response):
    """It takes no cap, and its output is the history, whose calls have been made."""

    def prompt(self) -> Prompt:
        prompt = super().prompt()
        prompt.takes_advice = False
        return prompt

    def changes(self, call: ModelCall) -> Json:
        return {}

    def read(self, answer: Json) -> Reply:
        return super().read({**answer, "output": ()})


_ENDPOINTS: dict[str, Any] = {
    "chat/completions": _Chat,
    "completions": _Completion,
    "responses": _Response,
    "responses/compact": _Compaction,
}
