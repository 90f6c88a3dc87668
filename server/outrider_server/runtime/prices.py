"""The built-in prices, in US dollars, from the table that `genai-prices` bundles. Nothing is fetched.

The table is loaded when the first price is wanted, since that takes a fifth of a second and 15 MB.
"""

import re
import time
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from outrider._providers.models import family_of
from outrider_core.settings import LongContext, Tier

# Our name for each rate, and the table's.
_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "audio_input": "input_audio_mtok",
    "audio_output": "output_audio_mtok",
    "web_search": "web_searches_kcount",
}
# A host that the table does not know is taken for a gateway to one of these.
_MAKERS = ("openai", "anthropic")
# Prices change on a date, and some by the time of day, but never within a half hour.
_STEADY_SECONDS = 1_800


class BuiltInPrices:
    def find(self, model: str, host: str, tier: str) -> Tier | None:
        return _find(model, host, tier, time.time() // _STEADY_SECONDS * _STEADY_SECONDS)

    def dearest(self) -> Tier:
        return _dearest()


@lru_cache(maxsize=4_096)
def _find(name: str, host: str, tier: str, at: float) -> Tier | None:
    """It searches the providers itself, since the library's own search remembers every name that it is ever given."""
    from genai_prices.data import providers

    name, family = name.lower(), family_of(name).lower()
    hosts = [it for it in providers if re.match(it.api_pattern, f"https://{host}/")]
    makers = [it for it in providers if it.id in _MAKERS or (it.model_match and it.model_match.is_match(family))]
    for provider in (*hosts, *makers):
        if model := provider.find_model(name, all_providers=providers) or provider.find_model(family):
            return _tier_of(model.get_prices(datetime.fromtimestamp(at, UTC), {"service_tier": tier, "speed": tier}))
    return None


@cache
def _dearest() -> Tier:
    from genai_prices.data import providers

    models = (model for provider in providers if provider.id in _MAKERS for model in provider.models)
    tiers = (_tier_of(model.get_prices(datetime.now(UTC))) for model in models)
    return max(filter(None, tiers), key=lambda tier: tier.input + tier.output)


def _tier_of(prices: Any) -> Tier | None:
    """None for a model that is not priced by the token. Of several steps in price by length, the dearest is taken."""
    given = {ours: getattr(prices, theirs) for ours, theirs in _RATES.items()}
    if given["input"] is None:
        return None
    given["output"] = given["output"] or Decimal(0)
    steps = {name: rate.tiers for name, rate in given.items() if getattr(rate, "tiers", None)}
    base = {name: getattr(rate, "base", rate) for name, rate in given.items()}
    if not steps:
        return Tier(**base)
    above = min(tiers[0].start for tiers in steps.values())
    return Tier(
        **base, long_context=LongContext(**base | {name: it[-1].price for name, it in steps.items()}, above=above)
    )
