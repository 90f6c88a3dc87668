"""What a budget does for every model call: check each level's limits, hold, then settle."""

import pytest

from outrider_core.native import budget as native
from tests.reference import budget as reference

DEPTHS = {"a root task": 1, "a task 4 deep": 4}


def reserve_and_settle(module, depth):
    """A function that does one, and returns what is left."""
    budget = None
    for level in range(depth):
        budget = module.Budget(f"level-{level}", budget)
        budget.set_limits((10**15, 10**15, 100, None))

    def once():
        assert not budget.shortfalls(800, 2_400, 0, 0)
        budget.hold(800, 2_400)
        budget.hold(-800, -2_400)
        budget.spend("coder", "model", (640, 1_920, 0, 0, 500, 140))
        return budget.remaining()

    return once


@pytest.mark.parametrize("module", [native, reference], ids=["native", "reference"])
@pytest.mark.parametrize("task", DEPTHS)
def test_reserve_and_settle(benchmark, task, module):
    benchmark.group = f"reserve and settle in {task}"
    benchmark(reserve_and_settle(module, DEPTHS[task]))


@pytest.mark.parametrize("task", DEPTHS)
def test_reserve_and_settle_against_python(compare, task):
    ours, theirs = (reserve_and_settle(module, DEPTHS[task]) for module in (native, reference))
    assert ours() == theirs()
    compare(f"reserve and settle in {task}, against Python", ours, theirs)
