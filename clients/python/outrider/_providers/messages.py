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
    last_turn_in,
)
from outrider._providers.usage import Usage, tier_in, usage_in

# The API adds instructions of its own to a request with tools.
_TOOL_INSTRUCTION_TOKENS = 600
# The call's own iterations. Other kinds, such as a compaction or an advisor's, are billed on top of `usage`'s counts.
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


def awaits_server_tool(content: Any) -> bool:
    """Whether this turn of the model's left a tool of the provider's unfinished, such as code that calls our tools.

    The API then accepts nothing but tool results in the next message.
    """
    blocks = blocks_of(content)
    finished = [it.get("tool_use_id") for it in blocks]
    return any(
        (it.get("type") in ("server_tool_use", "mcp_tool_use") and it.get("id") not in finished)
        or (it.get("type") == "tool_use" and (it.get("caller") or {}).get("type", "direct") != "direct")
        for it in blocks
    )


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
        last = messages[place := last_turn_in(messages)]
        is_resuming = place > 0 and awaits_server_tool(messages[place - 1].get("content"))
        prompt = Prompt(
            get("model") or "",
            0,
            self.own_cap(),
            results_in(messages),
            news=None if any(results_in([last])) else last.get("content"),
            takes_advice=last.get("role") == "user" and not (is_resuming or get("compaction")),
            continues=(get("thread") or {}).get("previous_message_id") or "",
            # The API rejects a cap that is not above the budget for thinking.
            least_cap=int((get("thinking") or {}).get("budget_tokens") or 0) + LEAST_USEFUL_OUTPUT,
            tier="fast" if get("speed") == "fast" else "",
            caches=self._longest_caching(messages),
        )
        return prompt.without_reply() if get("max_tokens") == 0 else prompt  # a cap of 0 only warms the cache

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

    def capped(self, cap: int) -> Json:
        fields = super().capped(cap)
        if isinstance(fallbacks := self.body.get("fallbacks"), list):  # each may have a cap of its own
            fields["fallbacks"] = [{**it, "max_tokens": cap} if _exceeds(it, cap) else it for it in fallbacks]
        return fields

    def advice_place(self) -> int:
        """The API takes no user message after a system message, so advice joins the one before."""
        return last_turn_in(self.history())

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


def _exceeds(fallback: Any, cap: int) -> bool:
    return isinstance(fallback, dict) and isinstance(own := fallback.get("max_tokens"), int) and own > cap


def _iterations(given: Json) -> list[Usage]:
    """Each has its own model, and its own length for the price of long context. The call's last one comes first."""
    whole = usage_in(given)
    own: list[Usage] = []
    apart: list[Usage] = []
    for iteration in given.get("iterations") or ():
        if usage := usage_in(iteration):
            is_own = iteration.get("type") in _OWN_ITERATIONS
            tier = tier_in(given) if is_own or not iteration.get("model") else ""
            (own if is_own else apart).append(usage._replace(model=iteration.get("model") or "", tier=tier))
    if not whole:  # a call that only compacts has zeros at the top
        return [*own, *apart]
    if len(own) < 2 or sum(it.input_tokens for it in own) < whole.input_tokens:
        return [whole, *apart]
    return [own[-1]._replace(web_searches=whole.web_searches), *own[:-1], *apart]
