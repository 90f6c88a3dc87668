"""OpenAI's Responses API, which its Agents SDK uses for every model."""

from collections.abc import Mapping, Sequence
from typing import Any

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


def items_of(given: str | Sequence[Item] | None) -> list[Any]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given or ())


def prompt_of(model: str, items: Sequence[Item], cap: int | None, continues: str | None, *rest: Any) -> Prompt:
    last = items[-1] if items else {}
    results = (ToolResult(it.get("call_id", ""), it["output"]) for it in reversed(items) if "output" in it)
    return Prompt(
        model,
        estimate(items, *rest),
        cap,
        results,
        news=last.get("content"),
        takes_advice=last.get("type") not in _CALLS,
        continues=continues,
    )


def calls_in(output: Sequence[Item]) -> list[ToolCall]:
    return [
        ToolCall(it.get("call_id") or "", it.get("name") or it["type"], it.get(_CALLS[it["type"]]) or it.get("actions"))
        for it in output
        if it.get("type") in _CALLS
    ]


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
    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self._answer: Json = {}
        self._deltas: list[str] = []

    def prompt(self) -> Prompt:
        get = self.body.get
        items, rest = items_of(get("input")), (get("instructions"), get("tools"), get("text"))
        return prompt_of(get("model") or "", items, get("max_output_tokens"), get("previous_response_id"), rest)

    def changes(self, cap: int | None, advice: str) -> Json:
        get = self.body.get
        changes: Json = {"max_output_tokens": cap} if cap else {}
        if advice:
            stored = bool(get("previous_response_id") or get("conversation")) and not get("prompt")
            instructions, items = advised(get("instructions"), get("input"), advice, stored)
            changes.update({"instructions": instructions} if stored else {"input": items})
        return changes

    def read(self, answer: Json) -> Reply:
        usage, output = answer.get("usage") or {}, answer.get("output") or ()
        cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
        return Reply(
            reported(usage.get("input_tokens"), usage.get("output_tokens"), cached),
            answer.get("model") or "",
            text_in(output) or "".join(self._deltas),
            calls_in(output),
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


class Compaction(Response):
    """It takes no cap, and its output is the history, whose calls have been made."""

    def prompt(self) -> Prompt:
        prompt = super().prompt()
        prompt.takes_advice = False
        return prompt

    def changes(self, cap: int | None, advice: str) -> Json:
        return {}

    def read(self, answer: Json) -> Reply:
        return super().read({**answer, "output": ()})
