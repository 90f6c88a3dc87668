"""Turns the trace of a task and its descendants back into messages, as one conversation."""

from collections.abc import Iterator
from typing import Any

from outrider_core.state.appliers.tasks import CHATTER


def messages_of(root: str, entries: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """An agent of a child task is named by its path. A message that a loop stopped comes where it was refused."""
    openers = {entry["task"]: entry["agent"] for entry in entries if entry["kind"] == "opened"}

    def path(task: str, agent: str) -> str:
        return f"{task}/{agent}"[len(root) + 1 :]

    for entry in entries:
        task, agent = entry["task"], entry["agent"]
        said = entry["details"].get("refused") or {**entry["details"], "kind": entry["kind"], "text": entry["text"]}
        if (kind := said["kind"]) not in CHATTER:
            continue
        other = said["to"]
        if kind == "chat":
            is_opener = task != root and other == openers.get(task) != agent
            other = path(task.rpartition("/")[0] if is_opener else task, other)
        own = path(task, agent)
        yield {
            **{name: said.get(name) for name in ("kind", "call_id", "failed", "polling")},
            "sender": other if kind == "tool_result" else own,
            "receiver": own if kind == "tool_result" else other,
            "text": said["text"] + (f" {said['digest']}" if "digest" in said else ""),
            "at": entry["at"],
            "reached": [path(task, name) for name in said.get("reached", ())],
        }
