"""Running totals for metrics. They are not state: nothing stores them, and no rule reads them."""

from collections import defaultdict


class Stats:
    __slots__ = ("calls", "cost", "cost_refunded", "errors", "refusals", "tokens", "tokens_refunded")

    def __init__(self) -> None:
        self.calls: defaultdict[str, int] = defaultdict(int)
        self.refusals: defaultdict[int, int] = defaultdict(int)
        # Calls of a batch that were "invalid" or "forbidden".
        self.errors: defaultdict[str, int] = defaultdict(int)
        # A total may only rise, so what a late settlement takes back is counted apart.
        self.tokens = self.cost = self.tokens_refunded = self.cost_refunded = 0

    def spend(self, tokens: int, cost: int) -> None:
        if tokens < 0 or cost < 0:
            self.tokens_refunded -= tokens
            self.cost_refunded -= cost
        else:
            self.tokens += tokens
            self.cost += cost
