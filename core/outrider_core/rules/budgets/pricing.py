"""Finding a model's rates, and turning tokens into money."""

import math
from collections.abc import Iterator
from decimal import Decimal
from fnmatch import fnmatchcase

from outrider._providers.models import family_of
from outrider_core.rules.budgets.usage import Usage
from outrider_core.rules.shared import Call, inputs
from outrider_core.settings import Price, PriceTable, Rates, Tier

_MOST_REMEMBERED = 64
_MICROS_PER_SEARCH = 1_000  # for each unit of a rate that is given for a thousand


def rates_of(call: Call, usage: Usage, held_model: str = "") -> Rates | None:
    """The config's price comes before the built-in one, and the model that was used before the one that was held."""
    billing, known = usage.billing, call.space.rates
    if billing:
        question = billing.model_version or usage.model, billing.host, billing.tier, held_model
    else:
        question = usage.model, "", "", held_model
    try:
        found = known[question]
    except KeyError:
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        found = known[question] = _look_up(call, *question)
    return _for_length(found, usage) if found and found.long_context else found


def _look_up(call: Call, name: str, host: str, tier: str, held_model: str) -> Tier | None:
    if price := next(_configured(call.space.settings.prices, name, held_model), None):
        return price.tiers.get(tier, price)
    if table := _table(call):
        return table.find(name, host, tier) or (table.find(held_model, host, tier) if held_model else None)
    return None


def _configured(prices: dict[str, Price], name: str, held: str) -> Iterator[Price]:
    """An exact name beats a pattern, even if the provider answered under a longer form of it, such as a dated one."""
    is_as_held = bool(held) and family_of(name).startswith(family_of(held))
    for exact in (name, family_of(name), *([held] if is_as_held else ())):
        if exact in prices:
            yield prices[exact]
    if patterns := [pattern for pattern in prices if "*" in pattern and fnmatchcase(name, pattern)]:
        yield prices[max(patterns, key=len)]
    if held:
        yield from _configured(prices, held, "")


def _table(call: Call) -> PriceTable | None:
    settings = call.space.settings
    is_wanted = not settings.prices if settings.built_in_prices is None else settings.built_in_prices
    return call.space.price_table if is_wanted else None


def _for_length(tier: Tier, usage: Usage) -> Rates:
    """The rates for a call of this length. Tokens of unknown kind count as input, since they may be."""
    return tier.long_context if tier.long_context and usage.tokens - usage.output > tier.long_context.above else tier


def dearest_cost(call: Call, usage: Usage) -> Decimal:
    known: list[Tier] = [*call.space.settings.prices.values(), *([table.dearest()] if (table := _table(call)) else ())]
    return max((exact_cost(usage, _for_length(tier, usage)) for tier in known), default=Decimal(0))


def exact_cost(usage: Usage, rates: Rates) -> Decimal:
    """In micro-units. Tokens of unknown kind cost the dearer rate, so a hold is never too small."""
    cost = usage.input * rates.input + usage.output * rates.output
    if unknown := usage.tokens - usage.input - usage.output:
        cost += unknown * max(rates.input, rates.output)
    if usage.cached:
        cost += _extra(usage.cached, rates.cached, rates.input)
    if billing := usage.billing:
        write = rates.input if rates.cache_write is None else rates.cache_write
        cost += (
            _extra(billing.cache_write_tokens, write, rates.input)
            + _extra(billing.cache_write_1h_tokens, rates.cache_write_1h, write)
            + _extra(billing.audio_input_tokens, rates.audio_input, rates.input)
            + _extra(billing.audio_output_tokens, rates.audio_output, rates.output)
            + billing.web_searches * (rates.web_search or 0) * _MICROS_PER_SEARCH
        )
    return cost


def _extra(tokens: int, rate: Decimal | None, counted_at: Decimal) -> Decimal | int:
    """What tokens that have a rate of their own cost beyond the rate at which they were first counted."""
    return tokens * (rate - counted_at) if tokens and rate is not None else 0


def rounded(cost: Decimal) -> int:
    whole = math.ceil(cost)
    return whole if whole < inputs.MAX_SPEND else inputs.MAX_SPEND
