"""The size of a request or a reply in tokens, made high on purpose, with no tokenizer."""

import re
import string
from collections.abc import Mapping
from typing import Any

_LETTERS = (string.ascii_letters + " ").encode()
_ASCII = bytes(range(128))
_TOKENS_PER_PART = 3
_TOKENS_PER_ATTACHMENT = 2_000
_ATTACHMENT_TYPES = ("audio", "base64", "file", "image", "image_url", "input_audio", "input_file", "input_image", "url")
# The model reads whatever these hold as text, even if it looks encoded.
_TEXT_FIELDS = frozenset(("text", "content", "output", "arguments", "input"))
# These hold a model's earlier reasoning, which it reads again.
_SEALED_FIELDS = frozenset(("encrypted_content", "signature", "thought_signature"))
_SEALED_CHARACTERS_PER_TOKEN = 4
_ENCODED = re.compile(r"data:[\w/+.-]+;base64,|[\w+/-]{1000}", re.ASCII)


def estimate(*content: Any) -> int:
    """More tokens than common tokenizers give for prose, code or numbers. An attachment counts by its kind alone."""
    texts: list[str] = []
    fixed = _gather(content, texts)
    data = "".join(texts).encode(errors="replace")
    rest = data.translate(None, _LETTERS)
    wide = len(rest.translate(None, _ASCII))
    return fixed + (len(data) - len(rest) + 2) // 3 + len(rest) - wide // 3


def _gather(content: Any, texts: list[str]) -> int:
    """Collects the text in a request's part, and returns the tokens of all else in it."""
    if isinstance(content, str):
        texts.append(content)
        return _TOKENS_PER_PART
    if isinstance(content, list | tuple):
        return sum([_gather(part, texts) for part in content])
    if isinstance(content, dict | Mapping):
        if content.get("type") in _ATTACHMENT_TYPES:
            return _TOKENS_PER_ATTACHMENT
        texts.extend(map(str, content))
        return sum([_gather_field(name, part, texts) for name, part in content.items()])
    if isinstance(content, bytes):
        return _TOKENS_PER_ATTACHMENT
    return 0 if content is None else _gather(str(content), texts)


def _gather_field(name: Any, content: Any, texts: list[str]) -> int:
    if isinstance(content, str) and name not in _TEXT_FIELDS and _ENCODED.match(content):
        return len(content) // _SEALED_CHARACTERS_PER_TOKEN if name in _SEALED_FIELDS else _TOKENS_PER_ATTACHMENT
    return _gather(content, texts)
