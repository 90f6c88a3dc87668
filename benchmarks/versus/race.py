"""Timing contenders in turn, round after round, so that a noisy moment falls on all of them."""

import asyncio
import contextlib
import gc
import os
import statistics
import time
from dataclasses import dataclass, field

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "7"))
SECONDS = float(os.environ.get("BENCH_SECONDS", "1"))


@dataclass
class Result:
    name: str
    rates: list = field(default_factory=list)
    latencies: list = field(default_factory=list)

    @property
    def rate(self):
        return statistics.median(self.rates)

    def __str__(self):
        spread = f"{min(self.rates):,.0f} to {max(self.rates):,.0f}"
        return (
            f"{self.rate:,.0f}/s ({spread}), p50 {self.latency(50) * 1e3:.2f} ms, p99 {self.latency(99) * 1e3:.2f} ms"
        )

    def times(self, other):
        """The median of the ratios of neighbouring rounds."""
        return statistics.median(ours / theirs for ours, theirs in zip(self.rates, other.rates, strict=True))

    def latency(self, percentile):
        return statistics.quantiles(self.latencies, n=100)[percentile - 1]


async def drive(steps, seconds):
    """Each agent repeats its step for the time given. Returns the steps a second, and how long each took."""
    latencies, clock = [], time.perf_counter
    started = clock()
    end = started + seconds

    async def agent(step):
        before = clock()
        while before < end:
            await step()
            after = clock()
            latencies.append(after - before)
            before = after

    await asyncio.gather(*map(agent, steps))
    return len(latencies) / (clock() - started), latencies


@contextlib.contextmanager
def heap_set_aside():
    """A full collection of all the clients and earlier benchmarks takes a fifth of the turn that it falls in."""
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


async def race(teams, operations_per_step=1):
    """`teams` has each contender's agents, by its name."""
    results = {name: Result(name) for name in teams}
    for steps in teams.values():
        await drive(steps, SECONDS / 2)
    for _ in range(ROUNDS):
        for name, steps in teams.items():
            with heap_set_aside():
                rate, latencies = await drive(steps, SECONDS)
            results[name].rates.append(rate * operations_per_step)
            results[name].latencies += latencies
    return results
