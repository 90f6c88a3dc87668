"""The index of each of a budget's counters. The order is part of the stored format; the first four can be limited."""

TOKENS, COST, TURNS, TOOL_CALLS, INPUT, OUTPUT, CACHED, UNCONFIRMED, OVERRUN, OVERRUN_COST = range(10)
ESTIMATED, ESTIMATED_COST, UNPRICED = range(10, 13)

# The same, as the contract names them.
LIMITED = ("tokens", "cost_micros", "turns", "tool_calls")
ALL = (
    *LIMITED,
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "unconfirmed_tokens",
    "overrun_tokens",
    "overrun_cost_micros",
    "estimated_tokens",
    "estimated_cost_micros",
    "unpriced_tokens",
)
