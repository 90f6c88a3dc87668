"""Turning a request's count of tokens into money."""

import math
from fnmatch import fnmatchcase
from typing import NamedTuple

from outrider.v1 import budgets_pb2 as pb
from outrider_core.rules.shared import Call, Invalid, inputs
from outrider_core.settings import Price


class Usage(NamedTuple):
    tokens: int
    input: int = 0
    output: int = 0
    cached: int = 0
    model: str = ""


def read_usage(call: Call, request: pb.ReserveRequest | pb.SettleRequest | pb.ChargeRequest) -> Usage:
    tokens, read, written, cached = request.tokens, request.input_tokens, request.output_tokens, request.cached_tokens
    if read or written or cached:
        known = inputs.amount("input_tokens", read) + inputs.amount("output_tokens", written)
        if inputs.amount("cached_tokens", cached) > read:
            raise Invalid(f"cached_tokens ({cached:,}) are part of input_tokens ({read:,}), so cannot be more")
        if not request.HasField("tokens"):
            tokens = known
        elif tokens < known:
            raise Invalid(f"tokens ({tokens:,}) is less than input_tokens plus output_tokens ({known:,})")
    model = request.model
    return Usage(inputs.amount("tokens", tokens), read, written, cached, model and inputs.name(call, "model", model))


def price_of(call: Call, model: str) -> Price | None:
    """An exact name wins; then the longest pattern, such as "gpt-4o-*"."""
    prices = call.space.settings.prices
    if model in prices:
        return prices[model]
    patterns = [pattern for pattern in prices if "*" in pattern and fnmatchcase(model, pattern)]
    return prices[max(patterns, key=len)] if patterns else None


def cost_of(usage: Usage, price: Price | None) -> int:
    """Micro-units, rounded up. Tokens of unknown kind cost the dearer rate, so a hold is never too small."""
    if price is None:
        return 0
    cost = (
        (usage.input - usage.cached) * price.input
        + usage.cached * (price.input if price.cached is None else price.cached)
        + usage.output * price.output
        + (usage.tokens - usage.input - usage.output) * max(price.input, price.output)
    )
    return min(math.ceil(cost), inputs.MAX_SPEND)
