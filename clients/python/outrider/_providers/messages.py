"""Anthropic's Messages."""

from collections.abc import Iterator
from typing import Any

from outrider._providers.exchange import Exchange, Json, Prompt, Reply, ToolCall, ToolResult, estimate, reported

# The API adds instructions of its own to a request with tools.
_TOOL_INSTRUCTION_TOKENS = 600
_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


def _results_in(messages: list[Json]) -> Iterator[ToolResult]:
    for message in reversed(messages):
        for block in reversed(content) if isinstance(content := message.get("content"), list) else ():
            if isinstance(block, dict) and block.get("type") == "tool_result":
                yield ToolResult(block.get("tool_use_id", ""), block.get("content"), block.get("is_error"))


class Messages(Exchange):
    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[Any, Json] = {}

    def prompt(self) -> Prompt:
        get = self.body.get
        messages = get("messages") or [{}]
        last = messages[-1]
        tokens = estimate(messages, get("system"), get("tools"), get("output_config"))
        return Prompt(
            get("model") or "",
            tokens + (_TOOL_INSTRUCTION_TOKENS if get("tools") else 0),
            get("max_tokens"),
            _results_in(messages),
            news=None if any(_results_in([last])) else last.get("content"),
            takes_advice=last.get("role") == "user",
            continues=(get("thread") or {}).get("previous_message_id"),
        )

    def changes(self, cap: int | None, advice: str) -> Json:
        if not advice:
            return {}
        *earlier, last = self.body["messages"]
        content = last["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return {"messages": [*earlier, {**last, "content": [*blocks, {"type": "text", "text": advice}]}]}

    def read(self, answer: Json) -> Reply:
        usage, blocks = answer.get("usage") or {}, answer.get("content") or ()
        # The API counts a compaction apart from the rest, and what it read from its cache or wrote to it, from input.
        parts = [usage, *(it for it in usage.get("iterations") or () if it.get("type") == "compaction")]
        fresh, cached, stored, output = (sum(part.get(name) or 0 for part in parts) for name in _COUNTS)
        calls = [block for block in blocks if block.get("type") == "tool_use"]
        return Reply(
            reported(fresh + cached + stored, output, cached),
            answer.get("model") or "",
            "".join(block.get("text") or "" for block in blocks),
            [ToolCall(it.get("id", ""), it.get("name", ""), it.get("partial_json") or it.get("input")) for it in calls],
            id=answer.get("id") or "",
        )

    def take(self, event: Json) -> bool:
        kind, message = event.get("type"), event.get("message") or {}
        self._message = message or self._message
        usage = message.get("usage") or event.get("usage") or {}
        self._usage.update((name, count) for name, count in usage.items() if count is not None)
        if kind == "content_block_start":
            self._blocks[event.get("index")] = event.get("content_block") or {}
        elif kind == "content_block_delta":
            block, delta = self._blocks.setdefault(event.get("index"), {}), event.get("delta") or {}
            for field in delta.keys() & ("text", "partial_json", "thinking"):
                block[field] = block.get(field, "") + delta[field]
        self.ending |= kind == "message_delta"
        self.ended |= kind == "message_stop"
        return True

    def streamed(self) -> Reply:
        blocks, usage = list(self._blocks.values()), self._usage
        if usage and not self.ending:  # the output is counted only at the end
            usage = {**usage, "output_tokens": min(estimate(blocks), self.body.get("max_tokens") or 0)}
        return self.read({**self._message, "usage": usage, "content": blocks})
