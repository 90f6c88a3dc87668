"""Puts the sidecar's answer as each program wants it. No reply ever grants a permission: to pass is to say nothing."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OF_GEMINI = ("BeforeTool", "AfterTool", "BeforeAgent", "AfterAgent")


def reply(given: dict[str, Any], answer: dict[str, Any]) -> dict[str, Any]:
    name, denial, advice = given["hook_event_name"], answer["denial"], answer["advice"]
    is_gemini, is_codex = name in _OF_GEMINI, "turn_id" in given
    out: dict[str, Any] = {"systemMessage": answer["warning"]} if answer["warning"] else {}
    specific = {"additionalContext": advice} if advice else {}
    if denial and is_gemini:
        out |= {"decision": "deny", "reason": denial}
    elif denial:
        specific |= {"permissionDecision": "deny", "permissionDecisionReason": denial}
    if answer["stop"] and not is_codex:  # which cannot be stopped so, and has every later call denied instead
        out |= {"continue": False, "stopReason": answer["stop"]}
    return out | ({"hookSpecificOutput": {"hookEventName": name, **specific}} if specific else {})
