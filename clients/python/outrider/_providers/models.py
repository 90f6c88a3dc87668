"""What a model's name tells."""

import re
from functools import lru_cache

UNKNOWN_LONGEST_OUTPUT = 128_000

# By the start of the name; the first that matches counts. Newer models write 128,000 tokens at most.
_LONGEST_OUTPUT = {
    "gpt-5-pro": 272_000,
    "gpt-4.1": 32_768,
    "gpt-4o": 16_384,
    "gpt-4-turbo": 4_096,
    "gpt-3.5": 4_096,
    "o1": 100_000,
    "o3": 100_000,
    "o4": 100_000,
    "claude-3-5": 8_192,
    "claude-haiku-4-5": 64_000,
    "claude-sonnet-4-5": 64_000,
    "claude-opus-4-5": 64_000,
}
# What frameworks and clouds put round a name: the provider before it, and a date or version after it.
_WRAPPING = re.compile(
    r"^(?:(?:openai|anthropic|azure|bedrock|vertex_ai|litellm)[/:])*(?:(?:[a-z]+\.)?anthropic\.)?"
    r"|(?:[-@](?:20\d\d-?[01]\d-?[0-3]\d|latest))?(?:-v\d:\d)?$"
)
_REASONING = re.compile(r"o\d|gpt-(?:[5-9]|\d\d(?!-turbo))|codex")


@lru_cache(maxsize=1_024)
def family_of(model: str) -> str:
    """The name that all of a model's spellings share: "gpt-5" for "openai/gpt-5-2025-08-07"."""
    return _WRAPPING.sub("", model) or model


def longest_output(model: str) -> int:
    family = family_of(model)
    return next((most for start, most in _LONGEST_OUTPUT.items() if family.startswith(start)), UNKNOWN_LONGEST_OUTPUT)


def rejects_max_tokens(model: str) -> bool:
    """OpenAI's reasoning models take a cap only as `max_completion_tokens`."""
    return bool(_REASONING.match(family_of(model)))
