"""What a model's name tells."""

import re
from functools import lru_cache

UNKNOWN_LONGEST_OUTPUT = 128_000

# Each pattern matches the start of a name, and the first match counts. Newer models write 128,000 tokens at most.
# A figure must not be too high, since a provider rejects a cap above what the model can write.
_LONGEST_OUTPUT = {
    "gpt-5-pro": 272_000,
    r"gpt-4\.1": 32_768,
    r"gpt-4o|gpt-audio|gpt-5(\.\d)?-chat": 16_384,
    r"gpt-4-turbo|gpt-3\.?5": 4_096,
    "o[134]": 100_000,
    "claude-3-5": 8_192,
    "claude-(haiku|sonnet|opus)-4-5": 64_000,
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


def _base_of(model: str) -> str:
    """A fine-tuned model's name starts with "ft:" and then the name of the model that it was made from."""
    return family_of(model).removeprefix("ft:")


@lru_cache(maxsize=1_024)
def longest_output(model: str) -> int:
    base = _base_of(model)
    return next((most for start, most in _LONGEST_OUTPUT.items() if re.match(start, base)), UNKNOWN_LONGEST_OUTPUT)


def rejects_max_tokens(model: str) -> bool:
    """OpenAI's reasoning models take a cap only as `max_completion_tokens`."""
    return bool(_REASONING.match(_base_of(model)))
