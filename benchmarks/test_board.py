"""What the board does for every write: compare the version, then set the value and trim the history."""

import pytest

from outrider_core.native import board as native
from tests.reference import board as reference

KEYS = [f"notes/{number:05}" for number in range(10_000)]
VALUE = b"v" * 100
HISTORY = 10


def compare_and_set(module):
    """A function that does one, on the next of 10,000 keys whose histories are full, and returns the board's size."""
    board, version = module.Board("task"), 0

    def once():
        nonlocal version
        key = KEYS[version % len(KEYS)]
        version += 1
        assert board.matches(key, max(version - len(KEYS), 0))
        board.write(key, VALUE, False, version, "coder", 0.0, 0.0, HISTORY)
        return board.size

    for _ in range(len(KEYS) * (HISTORY + 1)):
        once()
    return once


@pytest.mark.parametrize("module", [native, reference], ids=["native", "reference"])
def test_compare_and_set(benchmark, module):
    benchmark.group = "compare-and-set of 100 bytes among 10,000 keys"
    benchmark(compare_and_set(module))


def test_compare_and_set_against_python(compare):
    ours, theirs = compare_and_set(native), compare_and_set(reference)
    assert ours() == theirs()
    compare("compare-and-set of 100 bytes among 10,000 keys, against Python", ours, theirs)
