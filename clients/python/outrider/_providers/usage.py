"""What a provider says that a call used, in whichever provider's or framework's words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from outrider._providers.models import family_of

# A count beyond this is no real one, and the sidecar would reject the sum of a few.
_MOST_TOKENS = 10**11
_LONGEST_NAME = 200
_CACHED = ("cached_tokens", "cached_prompt_tokens", "prompt_cache_hit_tokens")


class Usage(NamedTuple):
    """Cached, written and audio tokens are part of the input or the output. An empty `model` is the call's own."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    audio_input_tokens: int = 0
    audio_output_tokens: int = 0
    web_searches: int = 0
    tier: str = ""
    model: str = ""

    def fields(self, model: str, host: str) -> dict[str, Any]:
        """As the sidecar takes them. Parts that an odd provider made larger than their whole are cut down to it."""
        name = _text(self.model or model)
        cached = min(self.cached_tokens, self.input_tokens)
        written = min(self.cache_write_tokens, self.input_tokens - cached)
        billing = {
            "cache_write_tokens": written,
            "cache_write_1h_tokens": min(self.cache_write_1h_tokens, written),
            "audio_input_tokens": min(self.audio_input_tokens, self.input_tokens - cached - written),
            "audio_output_tokens": min(self.audio_output_tokens, self.output_tokens),
            "web_searches": self.web_searches,
            "tier": _text(self.tier),
            "host": _text(host),
            "model_version": name,
        }
        counts = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens, "cached_tokens": cached}
        return {**counts, "model": family_of(name), "billing": {key: value for key, value in billing.items() if value}}


# A reply that a framework took from its own cache.
FREE = Usage(0, 0)


def _text(name: object) -> str:
    return name.encode(errors="replace").decode().strip()[:_LONGEST_NAME] if isinstance(name, str) else ""


def usage_in(given: Any, tier: str | None = None) -> Usage | None:
    """None if it holds no count. Frameworks give zeros where the provider gave nothing."""
    if not isinstance(given, Mapping):
        return None
    read = _first(given, "prompt_tokens_details", "input_tokens_details") or {}
    wrote = _first(given, "completion_tokens_details", "output_tokens_details") or {}
    # Anthropic and Bedrock count what they read from their caches, or wrote to them, apart from the input.
    cached = _count(given, "cache_read_input_tokens", "cacheReadInputTokens")
    stored = _count(given, "cache_creation_input_tokens", "cacheWriteInputTokens")
    fresh = _count(given, "input_tokens", "inputTokens")
    total_input = _count(given, "prompt_tokens", "prompt_token_count") or fresh + cached + stored
    output = _count(given, "completion_tokens", "output_tokens", "outputTokens", "candidates_token_count")
    # Some count reasoning in the total alone, and bill it as output.
    if total_input or output:
        output = max(output, _count(given, "total_tokens", "totalTokens") - total_input)
    else:
        return None
    return Usage(
        total_input,
        output,
        cached or _count(read, "cached_tokens") or _count(given, *_CACHED),
        stored or _count(read, "cache_write_tokens") or _count(given, "cache_creation_tokens"),
        _count(given.get("cache_creation"), "ephemeral_1h_input_tokens"),
        _count(read, "audio_tokens"),
        _count(wrote, "audio_tokens"),
        _count(given.get("server_tool_use"), "web_search_requests"),
        tier_in(given, tier),
    )


def tier_in(usage: Mapping[str, Any], tier: str | None = None) -> str:
    """Anthropic names the service tier inside the usage. OpenAI names it beside the usage, which gives `tier`."""
    return "fast" if usage.get("speed") == "fast" else tier or usage.get("service_tier") or ""


def _first(given: Any, *names: str) -> Any:
    return next(filter(None, map(given.get, names)), None) if isinstance(given, Mapping) else None


def _count(given: Any, *names: str) -> int:
    try:
        return min(max(int(_first(given, *names) or 0), 0), _MOST_TOKENS)
    except (TypeError, ValueError, OverflowError):
        return 0
