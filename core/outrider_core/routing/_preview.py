"""Short renderings for a trace, at a cost that does not depend on the size of the value."""

import json
import math
from typing import Any

from outrider_core.routing._evaluation import COLLECTIONS

MAX_TEXT = 200
# Roughly the characters of a value that a preview keeps.
_ROOM = 100
_MAX_BITS = 256
_MORE = "…"
_WORDS = {None: "null", True: "true", False: "false"}
_encode = json.JSONEncoder(ensure_ascii=False).encode


def clip(text: str) -> str:
    return _encodable(text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + _MORE)


def preview(value: object) -> str:
    """Valid JSON, with `…` where something is left out."""
    if value is None or value is True or value is False:
        return _WORDS[value]
    if type(value) is int and value.bit_length() <= _MAX_BITS:
        return str(value)
    return _encodable(_encode(_shorten(value, _ROOM)[0]))


def _encodable(text: str) -> str:
    # JSON can carry half a surrogate pair, and protobuf cannot.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _shorten(value: Any, room: int) -> tuple[Any, int]:
    """The part of `value` that fits, and the room left after it."""
    if isinstance(value, str):
        kept = max(room, 8)
        return (value if len(value) <= kept else value[:kept] + _MORE), room - len(value) - 4
    if isinstance(value, dict):
        entries: dict[str, Any] = {}
        room -= 4
        for key, item in value.items():
            if room <= 0:
                return {**entries, _MORE: _MORE}, room
            name, room = _shorten(key, room)
            entries[str(name)], room = _shorten(item, room)
        return entries, room
    if isinstance(value, COLLECTIONS):
        items: list[Any] = []
        room -= 4
        for item in value:
            if room <= 0:
                return [*items, _MORE], room
            short, room = _shorten(item, room)
            items.append(short)
        return items, room
    if isinstance(value, int) and value.bit_length() > _MAX_BITS:
        return f"an integer of {value.bit_length()} bits", room - 30
    text = str(value)
    is_json = math.isfinite(value) if isinstance(value, float) else isinstance(value, int | None)
    return (value if is_json else text[:_ROOM]), room - len(text) - 2
