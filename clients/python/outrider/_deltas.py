"""A delta as text for a prompt."""

import difflib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from outrider.models import Change, Message

_CONTEXT_LINES = 1
# An item of a list is shown whole up to this length, since its other fields are what tell it from its neighbours.
_ITEM_LENGTH = 200


def render(messages: Sequence[Message], changes: Sequence[Change]) -> str:
    return "\n\n".join([*map(_message, messages), *map(_change, changes)])


def _message(message: Message) -> str:
    audience = f" (to {message.intended_for})" if message.intended_for else ""
    return f"{message.sender}{audience}: {message.text}"


def _change(change: Change) -> str:
    entry, seen = change.entry, change.seen
    by = f" by {entry.writer}" if entry.writer else ""
    if entry.deleted:
        return f"[{entry.key} deleted{by}]"
    whole = f"[{entry.key} written{by}]\n{_whole(entry.value)}"
    if seen is None or isinstance(entry.value, bytes) or isinstance(seen.value, bytes):
        return whole
    lines = difflib.unified_diff(list(_lines(seen.value)), list(_lines(entry.value)), n=_CONTEXT_LINES, lineterm="")
    diff = "\n".join(list(lines)[2:])  # without the two file names
    if not diff:
        return f"[{entry.key} written{by}, unchanged]" if entry.value == seen.value else whole
    return min(whole, f"[{entry.key} changed{by}]\n{diff}", key=len)


def _whole(value: Any) -> str:
    if isinstance(value, bytes):
        return f"({len(value):,} bytes of binary data)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _lines(value: Any, path: str = "") -> Iterator[str]:
    """A line for each leaf, and for each line of a text, so that a small edit anywhere makes a small diff."""
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            name = key if key.isidentifier() else json.dumps(key, ensure_ascii=False)
            yield from _lines(inner, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and value:
        # No index: one insertion would renumber, and so change, every later line.
        for inner in value:
            if len(item := json.dumps(inner, ensure_ascii=False)) <= _ITEM_LENGTH:
                yield f"{path}[]: {item}"
            else:
                yield from [f"{path}[]:"] if isinstance(inner, dict | list) else []
                yield from _lines(inner, f"{path}[]")
    elif isinstance(value, str) and ("\n" in value or not path):
        yield from [f"{path}:"] if path else []
        yield from value.split("\n")
    else:
        yield f"{path}: {json.dumps(value, ensure_ascii=False)}" if path else json.dumps(value)
