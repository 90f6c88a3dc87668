"""Ratios between native code and its rivals, printed beside their targets when the run ends.

pytest-benchmark times one function after another, so on a busy machine its rows can drift apart.
The `compare` fixture alternates between the two sides, so that noise falls on both.
"""

import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from rich.console import Console
from rich.table import Column, Table

from outrider_core.native import similarity

ROUNDS = 101
SECONDS_PER_TURN = 0.002


@dataclass(frozen=True)
class Comparison:
    name: str
    native_seconds: float
    reference_seconds: float
    ratio: float
    target: float | None

    def cells(self) -> list[str]:
        times = [f"{seconds * 1e6:,.2f}" for seconds in (self.native_seconds, self.reference_seconds)]
        goal = "" if self.target is None else f"{self.target:g}x {'met' if self.ratio >= self.target else 'MISSED'}"
        return [self.name, *times, f"{self.ratio:.1f}x", goal]


COMPARISONS = pytest.StashKey[list[Comparison]]()
FIGURES = pytest.StashKey[list[list[str]]]()


def _stopwatch(function: Callable[[], object]) -> Callable[[], float]:
    """Return a function that runs one turn of calls and gives the seconds for each call."""
    timer, calls = timeit.Timer(function), 1
    while min(timer.repeat(3, calls)) < SECONDS_PER_TURN:
        calls *= 2
    return lambda: timer.timeit(calls) / calls


@pytest.fixture
def compare(request):
    """`compare(name, native, reference, target=4)` times two functions of no arguments and adds a summary row.

    `target` is how many times as fast `native` should be. A miss is printed but fails nothing.
    """

    def measure(
        name: str, native: Callable[[], object], reference: Callable[[], object], *, target: float | None = None
    ) -> Comparison:
        time_native, time_reference = _stopwatch(native), _stopwatch(reference)
        rounds = [(time_native(), time_reference()) for _ in range(ROUNDS)]
        comparison = Comparison(
            name,
            native_seconds=statistics.median(ours for ours, _ in rounds),
            reference_seconds=statistics.median(theirs for _, theirs in rounds),
            ratio=statistics.median(theirs / ours for ours, theirs in rounds),
            target=target,
        )
        request.config.stash.setdefault(COMPARISONS, []).append(comparison)
        return comparison

    return measure


@pytest.fixture
def figure(request):
    """`figure(work, measured, target, met)` adds a row to the closing table. A miss is printed but fails nothing."""

    def add(work: str, measured: str, target: str = "", met: bool | None = None) -> None:
        outcome = "" if met is None else "met" if met else "MISSED"
        request.config.stash.setdefault(FIGURES, []).append([work, measured, target, outcome])

    return add


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["similarity_kernel"] = similarity.kernel()


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if comparisons := config.stash.get(COMPARISONS, []):
        figures = [Column(heading, justify="right") for heading in ("native µs", "reference µs", "ratio")]
        title = f"medians of {ROUNDS} interleaved rounds, {similarity.kernel()} kernel"
        _print(terminalreporter, title, ["", *figures, "target"], [comparison.cells() for comparison in comparisons])
    if rows := config.stash.get(FIGURES, []):
        _print(terminalreporter, "end to end", ["work", "measured", "target", ""], rows)
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.write_line(f" {report.nodeid}: {report.longrepr[-1]}")


def _print(terminalreporter, title, columns, rows):
    table = Table(*columns, box=None)
    for row in rows:
        table.add_row(*row)
    console = Console(width=200, markup=False, color_system=None)
    with console.capture() as rendered:
        console.print(table)
    terminalreporter.section(title)
    terminalreporter.write("".join(f"{line.rstrip()}\n" for line in rendered.get().splitlines()))
