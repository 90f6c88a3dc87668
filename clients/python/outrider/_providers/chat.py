"""OpenAI's Chat Completions, and the older Completions."""

from outrider._providers.exchange import (
    Exchange,
    Json,
    Prompt,
    Reply,
    ToolCall,
    ToolResult,
    estimate,
    reported,
    text_of,
)


class Chat(Exchange):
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

    def changes(self, cap: int | None, advice: str) -> Json:
        changes: Json = {"max_completion_tokens": cap} if cap else {}
        if advice:
            changes["messages"] = [*self.body["messages"], {"role": "user", "content": advice}]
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


class Completion(Chat):
    def prompt(self) -> Prompt:
        prompt, given = super().prompt(), self.body.get("prompt")
        is_batch = isinstance(given, list) and given and not isinstance(given[0], int)
        prompt.cap = prompt.cap or 16  # the API's default
        prompt.choices = (self.body.get("best_of") or prompt.choices) * (len(self.body["prompt"]) if is_batch else 1)
        return prompt
