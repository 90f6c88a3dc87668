"""Reads an event of Claude Code, Codex or Gemini CLI into the one form that `event.Event` describes."""

from __future__ import annotations

import json
import os
import re
from zlib import crc32

from outrider_server.coworkers import key_of_file, name_of_process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

KINDS = {
    "SessionStart": "start",
    **dict.fromkeys(("UserPromptSubmit", "BeforeAgent"), "prompt"),
    **dict.fromkeys(("PreToolUse", "BeforeTool"), "before"),
    **dict.fromkeys(("PostToolUse", "PostToolUseFailure", "AfterTool"), "after"),
    **dict.fromkeys(("Stop", "StopFailure", "SubagentStop", "Interrupt", "AfterAgent"), "stop"),
    "SessionEnd": "end",
}
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit", "write_file", "replace")
_READERS = ("Read", "NotebookRead", "read_file")
_PATH_FIELDS = ("file_path", "notebook_path", "absolute_path")
_PATCHED = r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)"
_SHELLS = ("sh", "bash", "dash", "zsh", "fish", "env")
_LONGEST_TEXT = 64 * 1024
_MOST_HASHED_BYTES = 8 * 1024 * 1024


class Unreadable(Exception):
    """The input is no event that is known here."""


def read(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict) or not all(
        isinstance(given.get(it), str) and given[it] for it in ("hook_event_name", "session_id")
    ):
        raise Unreadable("the input is no hook event, with a hook_event_name and a session_id")
    name, tool, arguments = given["hook_event_name"], str(given.get("tool_name") or ""), given.get("tool_input")
    kind, folder = KINDS.get(name, "other"), str(given.get("cwd") or os.getcwd())
    if kind in ("before", "after") and not tool:
        raise Unreadable(f"this {name} event has no tool_name")
    paths, is_edit = _paths(tool, arguments) if kind in ("before", "after") else ([], False)
    return {
        "kind": kind,
        "session": _as_name(given["session_id"]),
        "helper": _as_name(given.get("agent_id") or ""),
        "process": name_of_process(_agents_pid()),
        "tool": tool,
        "call": _as_name(given.get("tool_use_id") or ""),
        "text": _text(given, kind),
        "failed": _has_failed(given),
        "files": {key_of_file(path, folder): _digest(os.path.join(folder, os.path.expanduser(path))) for path in paths},
        "is_edit": is_edit,
        "takes_advice": kind in ("prompt", "after") or name in ("PreToolUse", "SessionStart"),
    }


def _as_name(text: object) -> str:
    return re.sub(r"[^\w.:@-]", "-", str(text), flags=re.ASCII)[:200]


def _paths(tool: str, arguments: Any) -> tuple[list[str], bool]:
    """The files that a call reads or edits, and whether it edits them."""
    fields = arguments if isinstance(arguments, dict) else {"command": arguments}
    if tool in _EDITORS or tool in _READERS:
        paths = [path for it in _PATH_FIELDS if isinstance(path := fields.get(it), str) and path][:1]
    else:
        command = fields.get("command") or fields.get("input")
        script = "\n".join(map(str, command)) if isinstance(command, list) else str(command)
        is_patch = tool == "apply_patch" or script.lstrip().startswith("apply_patch")
        paths = re.findall(_PATCHED, script) if is_patch else []
    if not paths and (tool in _EDITORS or tool == "apply_patch"):
        raise Unreadable(f"this call of {tool} names no file")
    return paths, tool not in _READERS


def _text(given: dict[str, Any], kind: str) -> str:
    content = given.get({"prompt": "prompt", "before": "tool_input", "after": "tool_response"}.get(kind, ""))
    if kind == "after" and content is None:
        content = given.get("error")
    elif kind == "after" and isinstance(content, dict):
        content = _shown_to_the_model(content)
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, sort_keys=True)
    if len(text) > _LONGEST_TEXT:  # the end tells apart texts that begin alike
        text = text[: _LONGEST_TEXT // 2] + text[-_LONGEST_TEXT // 2 :]
    return text.encode(errors="replace").decode()


def _shown_to_the_model(response: dict[str, Any]) -> Any:
    """The detectors read a result's first words, which must not be the names of its fields."""
    if "stdout" in response:
        return f"{response['stdout']}\n{response.get('stderr') or ''}".strip()
    if isinstance(file := response.get("file"), dict):
        return file.get("content", response)
    return response.get("llmContent", response)


def _has_failed(given: dict[str, Any]) -> bool | None:
    """None where the event does not say. Codex's never does."""
    response = given.get("tool_response")
    is_error = given["hook_event_name"] == "PostToolUseFailure" or (
        isinstance(response, dict) and response.get("error")
    )
    return True if is_error else None


def _digest(path: str) -> str:
    """Empty for what is not a file that can be read, since opening a pipe could hang."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            facts = os.fstat(file.fileno())
            if facts.st_size > _MOST_HASHED_BYTES:
                return f"{facts.st_size} at {facts.st_mtime_ns}"
            return f"{facts.st_size} {crc32(file.read())}"
    except OSError:
        return ""


def _agents_pid() -> int:
    """The program that ran this hook, past any shell that it used for that."""
    pid = os.getppid()
    try:
        while True:
            with open(f"/proc/{pid}/stat", errors="replace") as file:
                start, _, rest = file.read().rpartition(") ")
            if start.partition("(")[2] not in _SHELLS:
                return pid
            pid = int(rest.split()[1])
    except OSError:
        return pid
