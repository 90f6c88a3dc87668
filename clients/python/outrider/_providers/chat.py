"""OpenAI's Chat Completions, the older Completions, and Embeddings."""

import re
from typing import Any

from outrider._providers.estimate import estimate
from outrider._providers.exchange import (
    Exchange,
    Json,
    Message,
    Prompt,
    Reply,
    ToolCall,
    ToolResult,
    last_turn_in,
    text_of,
)
from outrider._providers.models import rejects_max_tokens
from outrider._providers.usage import usage_in

# OpenAI, and Azure since 2024-09, take `max_completion_tokens` for every model, whatever its name.
_TAKES_NEWER_CAP = re.compile(r"[/.]api\.openai\.com/|api-version=(?!2023|2024-0[1-8])|\.azure\.com/openai/v1/")
_INPUT_FIELDS = ("messages", "prompt", "suffix", "tools", "functions", "response_format")


def calls_in(message: Json) -> list[ToolCall]:
    calls = [(it.get("id"), it.get("function") or it.get("custom") or {}) for it in message.get("tool_calls") or ()]
    return [ToolCall(id or "", it.get("name") or "", it.get("arguments") or it.get("input")) for id, it in calls]


class Chat(Exchange):
    cap_fields: tuple[str, ...] = ("max_completion_tokens", "max_tokens")

    def __init__(self, body: Json, url: str = "") -> None:
        super().__init__(body, url)
        self._hides_usage = False
        self._text: list[str] = []
        self._unshown: list[Any] = []
        self._calls: dict[Any, Json] = {}
        self._finished = 0

    def prompt(self) -> Prompt:
        body = self.body
        messages = body.get("messages") or [{}]
        last = messages[-1]
        prompt = Prompt(
            body.get("model") or "",
            0,
            self.own_cap(),
            (ToolResult(it["tool_call_id"], it.get("content")) for it in reversed(messages) if "tool_call_id" in it),
            news=None if messages[last_turn_in(messages)].get("role") == "tool" else last.get("content"),
            takes_advice=last.get("role") not in (None, "assistant"),
            choices=max(int(body.get("n") or 1), 1),
            tier=body.get("service_tier") or "",
        )
        if body.get("prediction") and not prompt.cap:
            prompt.least_cap = None
        return prompt

    def tokens(self) -> int:
        return estimate(*map(self.body.get, _INPUT_FIELDS))

    def message(self, item: Json) -> Message:
        if "tool_call_id" in item and item.get("role") == "tool":
            return Message("", results=[ToolResult(item["tool_call_id"], item.get("content"))])
        return super().message(item)

    def asking_for_usage(self) -> Json:
        options = self.body.get("stream_options") or {}
        self._hides_usage = bool(self.body.get("stream")) and not options.get("include_usage")
        return {"stream_options": {**options, "include_usage": True}} if self._hides_usage else {}

    def choose_cap_field(self) -> None:
        if not (rejects_max_tokens(self.body.get("model") or "") or _TAKES_NEWER_CAP.search(self.url)):
            self.cap_fields = tuple(sorted(self.cap_fields, key=lambda name: name != "max_tokens"))

    def take_back(self, cap: int, own: int | None) -> None:
        # Many compatible servers know only `max_tokens`, so a framework's choice of it stands unless it would fail.
        if self.body.get("max_tokens") == cap:
            self.choose_cap_field()
        super().take_back(cap, own)

    def read(self) -> Reply:
        first, *others = self.answer.get("choices") or [{}]
        message = first.get("message") or {"content": "".join(self._text), "tool_calls": self._calls.values()}
        return Reply(
            usage_in(self.answer.get("usage"), self.answer.get("service_tier")),
            self.answer.get("model") or "",
            text_of(message.get("content") or first.get("text")),
            calls_in(message),
            unshown=[others, "".join(self._unshown), *_unshown_in(message)],
            # Some servers give a running count with every chunk.
            is_partial=bool(self._text) and not (self.ending or self.ended),
        )

    def take(self, event: Json) -> bool:
        self.answer.update((name, event[name]) for name in ("model", "usage", "service_tier") if event.get(name))
        for choice in event.get("choices") or ():
            self._finished += bool(choice.get("finish_reason"))
            delta = choice.get("delta") or {"content": choice.get("text")}
            if choice.get("index"):
                self._unshown += map(text_of, (delta.get("content"), delta.get("tool_calls")))
            else:
                self._take_delta(delta)
        self.ending = self._finished >= (self.body.get("n") or 1)
        return bool(event.get("choices") or not event.get("usage") or not self._hides_usage)

    def _take_delta(self, delta: Json) -> None:
        self._text.append(text_of(delta.get("content")))
        self._unshown += _unshown_in(delta)
        for part in delta.get("tool_calls") or ():
            # Some servers number every call 0, or not at all, and tell them apart by id.
            call = self._calls.get(index := part.get("index") or 0)
            if call and part.get("id") and call["id"] not in (None, part["id"]):
                self._calls[call["id"]] = self._calls.pop(index)
            call = self._calls.setdefault(index, {"id": None, "function": {"name": "", "arguments": ""}})
            call["id"] = part.get("id") or call["id"]
            given = part.get("function") or part.get("custom") or {}
            call["function"]["name"] += given.get("name") or ""
            call["function"]["arguments"] += text_of(given.get("arguments") or given.get("input"))


def _unshown_in(message: Json) -> list[str]:
    names = ("reasoning_content", "reasoning", "refusal", "function_call")
    return [text_of(message[name]) for name in names if message.get(name)]


class Completion(Chat):
    cap_fields = ("max_tokens",)

    def prompt(self) -> Prompt:
        prompt, given = super().prompt(), self.body.get("prompt")
        is_batch = isinstance(given, list) and given and not isinstance(given[0], int)
        prompt.cap = prompt.cap or 16  # the API's default
        prompt.choices = (self.body.get("best_of") or prompt.choices) * (len(self.body["prompt"]) if is_batch else 1)
        return prompt


class Embedding(Exchange):
    def prompt(self) -> Prompt:
        return Prompt(self.body.get("model") or "", 0, None).without_reply()

    def tokens(self) -> int:
        given = self.body.get("input")
        texts = given if isinstance(given, list) else [given]
        return sum(len(it) if isinstance(it, list) else 1 if isinstance(it, int) else estimate(it) for it in texts)

    def read(self) -> Reply:
        return Reply(usage_in(self.answer.get("usage")), self.answer.get("model") or "")
