"""Anthropic's Messages."""

from collections.abc import Iterator
from typing import Any

from outrider._providers.estimate import estimate
from outrider._providers.exchange import (
    AUTHORS,
    LEAST_USEFUL_OUTPUT,
    Exchange,
    Json,
    Message,
    Prompt,
    Reply,
    ToolCall,
    ToolResult,
)
from outrider._providers.usage import Usage, usage_in

# The API adds instructions of its own to a request with tools.
_TOOL_INSTRUCTION_TOKENS = 600
# The iterations that the top of `usage` adds up. Any other kind, such as a compaction or an advisor's, is apart.
_OWN_ITERATIONS = ("message", "fallback_message")


def blocks_of(content: Any) -> list[Json]:
    return (
        [{"type": "text", "text": content}]
        if isinstance(content, str)
        else [it for it in content or () if isinstance(it, dict)]
    )


def results_in(messages: list[Json]) -> Iterator[ToolResult]:
    """Newest first."""
    for message in reversed(messages):
        for block in reversed(blocks_of(message.get("content"))):
            if block.get("type") == "tool_result":
                yield ToolResult(block.get("tool_use_id", ""), block.get("content"), block.get("is_error"))


def calls_in(blocks: list[Json]) -> list[ToolCall]:
    calls = (block for block in blocks if block.get("type") == "tool_use")
    return [ToolCall(it.get("id", ""), it.get("name", ""), it.get("partial_json") or it.get("input")) for it in calls]


class Messages(Exchange):
    cap_fields = ("max_tokens",)

    def __init__(self, body: Json, url: str = "") -> None:
        super().__init__(body, url)
        self._blocks: dict[Any, Json] = {}
        self._pieces: dict[tuple[Any, str], list[str]] = {}
        self._is_streamed = False

    def prompt(self) -> Prompt:
        get = self.body.get
        messages = get("messages") or [{}]
        last = messages[-1]
        return Prompt(
            get("model") or "",
            0,
            self.own_cap(),
            results_in(messages),
            news=None if any(results_in([last])) else last.get("content"),
            takes_advice=last.get("role") == "user",
            continues=(get("thread") or {}).get("previous_message_id") or "",
            # The API rejects a cap that is not above the budget for thinking.
            least_cap=int((get("thinking") or {}).get("budget_tokens") or 0) + LEAST_USEFUL_OUTPUT,
            tier="fast" if get("speed") == "fast" else "",
            caches=self._longest_caching(messages),
        )

    def _longest_caching(self, messages: list[Json]) -> str:
        contents = (self.body.get("system"), self.body.get("tools"), *(it.get("content") for it in messages[-4:]))
        marked = (self.body, *(block for content in contents for block in blocks_of(content)))
        lives = {it["cache_control"].get("ttl") or "5m" for it in marked if it.get("cache_control")}
        return "1h" if "1h" in lives else "5m" if lives else ""

    def tokens(self) -> int:
        tokens = estimate(*map(self.body.get, ("messages", "system", "tools", "output_config")))
        return tokens + (_TOOL_INSTRUCTION_TOKENS if self.body.get("tools") else 0)

    def message(self, item: Json) -> Message:
        text = "\n".join(block["text"] for block in blocks_of(item.get("content")) if block.get("type") == "text")
        return Message(AUTHORS.get(item.get("role"), ""), text, list(results_in([item]))[::-1])

    def followed_by(self, item: Json, advice: str) -> list[Json]:
        return [{**item, "content": [*blocks_of(item["content"]), *blocks_of(advice)]}]

    def read(self) -> Reply:
        for (index, field), pieces in self._pieces.items():
            self._blocks.setdefault(index, {})[field] = "".join(pieces)
        blocks = list(self._blocks.values()) or self.answer.get("content") or []
        usages = _iterations(self.answer.get("usage") or {})
        return Reply(
            usages[0] if usages else None,
            self.answer.get("model") or "",
            "".join(block.get("text") or "" for block in blocks),
            calls_in(blocks),
            context=(self.answer.get("id") or "") if "thread" in self.body else "",
            parts=usages[1:],
            unshown=[block for block in blocks if block.get("type") not in ("text", "tool_use")],
            is_partial=self._is_streamed and not self.ending,  # the output is counted only at the end
        )

    def take(self, event: Json) -> bool:
        kind, message = event.get("type"), event.get("message") or {}
        counts = message.get("usage") or event.get("usage") or {}
        usage = (self.answer.get("usage") or {}) | {name: it for name, it in counts.items() if it is not None}
        self.answer = {**self.answer, **message, "usage": usage}
        if kind == "content_block_start":
            self._blocks[event.get("index")] = event.get("content_block") or {}
        elif kind == "content_block_delta":
            for field in (delta := event.get("delta") or {}).keys() & ("text", "partial_json", "thinking"):
                self._pieces.setdefault((event.get("index"), field), []).append(delta[field])
        self._is_streamed = True
        self.ending |= kind == "message_delta"
        self.ended |= kind == "message_stop"
        return True


def _iterations(given: Json) -> list[Usage]:
    """Each has its own model, and its own length for the price of long context. The call's last one comes first."""
    if not (whole := usage_in(given)):
        return []
    own: list[Usage] = []
    apart: list[Usage] = []
    for iteration in given.get("iterations") or ():
        if usage := usage_in(iteration):
            is_own = iteration.get("type") in _OWN_ITERATIONS
            tier = whole.tier if is_own or not iteration.get("model") else ""
            (own if is_own else apart).append(usage._replace(model=iteration.get("model") or "", tier=tier))
    if len(own) < 2 or sum(it.input_tokens for it in own) < whole.input_tokens:
        return [whole, *apart]
    return [own[-1]._replace(web_searches=whole.web_searches), *own[:-1], *apart]
