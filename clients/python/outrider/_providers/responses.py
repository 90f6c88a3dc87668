"""OpenAI's Responses API, which its Agents SDK uses for every model."""

from collections.abc import Mapping, Sequence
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
from outrider._providers.usage import usage_in

Item = Mapping[str, Any]

# The calls that the caller's own program runs. The provider runs the rest within one model call.
_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "computer_call": "action",
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
}
_RESULTS = tuple(f"{kind}_output" for kind in _CALLS)
LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_SUMMARY_TOKENS = 8_192  # held for what a compaction writes


def items_of(given: str | Sequence[Item] | None) -> list[Any]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given or ())


def prompt_of(model: str, items: Sequence[Item], cap: int | None, continues: str | None) -> Prompt:
    last = items[-1] if items else {}
    results = (ToolResult(it.get("call_id", ""), it["output"]) for it in reversed(items) if "output" in it)
    news = None if items and "output" in items[last_turn_in(items)] else last.get("content")
    takes_advice = last.get("type") not in _CALLS
    return Prompt(model, 0, cap, results, news, takes_advice, continues=continues or "")


def calls_in(output: Sequence[Item]) -> list[ToolCall]:
    return [
        ToolCall(it.get("call_id") or "", it.get("name") or it["type"], it.get(_CALLS[it["type"]]) or it.get("actions"))
        for it in output
        if it.get("type") in _CALLS
    ]


def is_result(item: Item) -> bool:
    """Whether it answers a call of a kind that `calls_in` finds."""
    return item.get("type") in _RESULTS


def text_in(output: Sequence[Item]) -> str:
    parts = (part for item in output if item.get("type") == "message" for part in item.get("content") or ())
    return "".join(text_of(part.get("text")) for part in parts)


def advised(instructions: str | None, given: Any, advice: str, stored: bool) -> tuple[str | None, Any]:
    """Where the provider stores the conversation, advice goes in the instructions, which it does not carry over."""
    if not advice:
        return instructions, given
    if stored:
        return f"{instructions or ''}\n\n{advice}".lstrip(), given
    return instructions, [*items_of(given), {"role": "user", "content": advice}]


class Response(Exchange):
    cap_fields = ("max_output_tokens",)
    history_field = "input"

    def __init__(self, body: Json, url: str = "") -> None:
        super().__init__(body, url)
        self._items: list[Json] = []
        self._text: list[str] = []
        self._unshown: list[str] = []

    def _conversation(self) -> str:
        given = self.body.get("conversation") or ""
        return str(given.get("id", "") if isinstance(given, Mapping) else given)

    def prompt(self) -> Prompt:
        get = self.body.get
        continues = get("previous_response_id") or self._conversation()
        prompt = prompt_of(get("model") or "", items_of(get("input")), self.own_cap(), continues)
        prompt.tier = get("service_tier") or ""
        return prompt.without_reply() if (get("prompt_cache_options") or {}).get("prewarm") else prompt

    def tokens(self) -> int:
        return estimate(
            items_of(self.body.get("input")), *map(self.body.get, ("instructions", "tools", "text", "prompt"))
        )

    def history(self) -> list[Any]:
        return items_of(self.body.get("input"))

    def message(self, item: Json) -> Message:
        if "output" in item:
            return Message("", results=[ToolResult(item.get("call_id", ""), item["output"])])
        if item.get("type") in _CALLS or item.get("type") == "reasoning":
            return Message("model")
        return super().message(item)

    def advised(self, advice: str) -> Json:
        get = self.body.get
        stored = bool(get("previous_response_id") or get("conversation")) and not get("prompt")
        instructions, items = advised(get("instructions"), get("input"), advice, stored)
        return {"instructions": instructions} if stored else {"input": items}

    def read(self) -> Reply:
        answer = self.answer
        output = answer.get("output") or self._items  # some servers leave it out of the last event
        usage = usage_in(answer.get("usage"), answer.get("service_tier"))
        searches = sum(it.get("type") == "web_search_call" and _is_search(it.get("action")) for it in output)
        return Reply(
            usage and usage._replace(web_searches=searches),
            answer.get("model") or "",
            "".join(self._text) or text_in(output),
            calls_in(output),
            context=self._conversation() or (self.body.get("store") is not False and answer.get("id")) or "",
            unshown=["".join(self._unshown), [it for it in output if it.get("type") not in ("message", *_CALLS)]],
        )

    def take(self, event: Json) -> bool:
        kind = event.get("type") or ""
        self.answer = {**(event.get("response") or self.answer)}
        if kind.endswith(".delta"):
            (self._text if kind == "response.output_text.delta" else self._unshown).append(text_of(event.get("delta")))
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
            self._unshown.clear()
        self.ended |= kind in LAST_EVENTS
        return True


def _is_search(action: Json | None) -> bool:
    """Opening a page that a search found is not billed."""
    return bool((action or {}).get("type", "search") == "search")


class Compaction(Response):
    """It takes no cap. Its output repeats the history, so the tool calls in that are not new ones."""

    def prompt(self) -> Prompt:
        return super().prompt().without_reply(_SUMMARY_TOKENS)

    def read(self) -> Reply:
        get = self.answer.get
        return Reply(usage_in(get("usage"), get("service_tier")), get("model") or "")
