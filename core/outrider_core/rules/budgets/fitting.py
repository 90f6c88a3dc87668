"""Fitting a model call's output to the budget, so that a call is shortened before it is refused.

A cap of the caller's own is lowered only to what is unspent; room that other calls merely hold is waited for. A call
with no cap could take everything for a reply that is probably short, so it gets half of what is free.
"""

import math
from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct

from outrider.v1 import budgets_pb2 as pb
from outrider_core.rules.budgets import limits, pricing
from outrider_core.rules.budgets.usage import Usage
from outrider_core.rules.shared import Call, inputs, stops
from outrider_core.settings import Rates
from outrider_core.state import counters
from outrider_core.state.world import Task

# However little is free, an uncapped call waits for this much if the budget can still pay for it.
USEFUL_OUTPUT_TOKENS = 4_096


class Fitted(Struct, frozen=True, gc=False):
    held: int  # the output tokens to hold
    cap: int = 0  # the cap to give the call, if any
    shadow_cap: int = 0  # a lower one that limits in shadow mode would have given it
    is_only_watched: bool = False


def fit_output(call: Call, task: Task, usage: Usage, rates: Rates | None, fit: pb.Fit) -> Fitted:
    """If even the least output does not fit, that is what it asks to hold, and the limit then refuses it."""
    least = min(max(inputs.amount("fit.least_output_tokens", fit.least_output_tokens), 1), usage.output)
    bounds = limits.bounds(call, task)
    enforced = [bound for bound in bounds if not stops.in_shadow(call, bound.owner, bound.rule)]
    is_only_watched = not enforced and stops.is_only_watched(call, task)
    allowed = max(_most_output(enforced, usage, rates, fit.uncapped), least)
    cap = allowed if (allowed < usage.output or fit.imposed) and not is_only_watched else 0
    if len(enforced) == len(bounds) and not is_only_watched:
        return Fitted(allowed, cap)
    predicted = _most_output(bounds, usage, rates, fit.uncapped)
    would_cut = least <= predicted and (predicted < allowed or (fit.imposed and not cap))
    # Holding what enforcing would have held keeps the prediction right for the calls beside this one.
    return Fitted(allowed if enforced else max(predicted, least), cap, predicted if would_cut else 0, is_only_watched)


def _most_output(bounds: Iterable[limits.Bound], usage: Usage, rates: Rates | None, uncapped: bool) -> int:
    unspent = free = 2 * usage.output
    for bound in bounds:
        fixed: Decimal | int = usage.tokens - usage.output
        each: Decimal | int = 1
        if bound.counter == counters.COST:
            if rates is None or not rates.output:
                continue
            fixed, each = pricing.exact_cost(usage.resized(usage.input, 0), rates), rates.output
        unspent = min(unspent, math.floor((bound.unspent - fixed) / each))
        free = min(free, math.floor((bound.unspent - bound.held - fixed) / each))
    return min(usage.output, max(free // 2, min(USEFUL_OUTPUT_TOKENS, unspent)) if uncapped else unspent)
