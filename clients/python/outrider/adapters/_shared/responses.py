"""Reads the items of OpenAI's Responses API, which its Agents SDK uses for every model."""

from collections.abc import Mapping, Sequence
from typing import Any

from outrider.adapters._shared.exchange import Prompt, ToolCall, ToolResult, estimate, text_of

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
