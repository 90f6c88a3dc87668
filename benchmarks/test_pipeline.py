"""Documents through the 23-agent example, while its workers are killed and its sidecar is killed and restarted.

OUTRIDER_BENCH_DOCUMENTS sets the sizes (default: 2000,20000). Each size gets a new sidecar and SQLite file.
A worker dies every 500 documents, so that its cost is the same at each size. The sidecar dies once, a quarter of the
way in, so that restarts cannot hide a leak; the time until it listens again is reported apart.
"""

import asyncio
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from examples.pipeline.documents import SHAPES, document
from outrider import AsyncClient
from outrider_server.process import SidecarProcess

EXAMPLE = Path(__file__).parents[1] / "examples/pipeline"
SIZES = [int(size) for size in os.environ.get("OUTRIDER_BENCH_DOCUMENTS", "2000,20000").split(",")]
IN_FLIGHT = 500
REPLICAS = 2
DOCUMENTS_PER_KILL = 500
TARGET = 1.3

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sidecar's memory is read from /proc")


class Fleet:
    """A sidecar and replicas of every agent, each in a process that can be killed."""

    def __init__(self, sidecar: SidecarProcess) -> None:
        self.sidecar = sidecar
        self.workers = [self._start_worker() for _ in range(REPLICAS)]
        self.kills = 0
        self.downtime = 0.0
        self._peak_mib = 0.0

    def _start_worker(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen([sys.executable, EXAMPLE / "agents.py", self.sidecar.address])

    def kill_worker(self) -> None:
        victim = self.workers.pop(0)
        victim.kill()
        victim.wait()
        self.workers.append(self._start_worker())
        self.kills += 1

    def kill_sidecar(self) -> None:
        self.peak_mib()
        started = time.perf_counter()
        self.sidecar.restart()
        self.downtime += time.perf_counter() - started

    def peak_mib(self) -> float:
        """The most resident memory that the sidecar has had, in any of its lives."""
        kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.sidecar.process.pid}/status").read_text())[1]
        self._peak_mib = max(self._peak_mib, int(kib) / 1024)
        return self._peak_mib


@contextmanager
def running_fleet(store: Path) -> Iterator[Fleet]:
    with SidecarProcess(store, EXAMPLE / "outrider.yaml") as sidecar:
        fleet = Fleet(sidecar)
        try:
            yield fleet
        finally:
            for worker in fleet.workers:
                worker.kill()
                worker.wait()


async def for_each_document(size: int, visit: Callable[[int], Awaitable[None]]) -> None:
    numbers = iter(range(size))

    async def lane() -> None:
        for number in numbers:
            await visit(number)

    async with asyncio.TaskGroup() as lanes:
        for _ in range(IN_FLIGHT):
            lanes.create_task(lane())


async def process(client: AsyncClient, number: int) -> None:
    task = await client.start("documents", id=f"doc-{number}", payload=document(number))
    await task.result(wait=300)


async def outcome(client: AsyncClient, number: int) -> tuple[tuple[object, ...], Counter[str]]:
    """What must not depend on faults (the end, each step applied, the payload), and the kinds of trace entry."""
    task = client.task(f"doc-{number}")
    status, payload, trace = await asyncio.gather(task.status(), task.result(), task.trace())
    applied = [entry.details for entry in trace if entry.kind == "step_done"]
    assert len({step["step"] for step in applied}) == len(applied), f"{task} had a step applied twice"
    assert payload.pop("file") == document(number)["file"]
    stages = [step["from_stage"] for step in applied]
    return (status.state, status.stage, stages, payload), Counter(entry.kind for entry in trace)


async def undisturbed_outcomes(store: Path) -> list[tuple[object, ...]]:
    with running_fleet(store) as fleet:
        async with AsyncClient(fleet.sidecar.address) as client:
            await for_each_document(SHAPES, lambda number: process(client, number))
            return [(await outcome(client, number))[0] for number in range(SHAPES)]


@dataclass
class Figures:
    size: int
    ms_per_document: float
    peak_mib: float
    story: str


async def measure(size: int, store: Path, expected: list[tuple[object, ...]]) -> Figures:
    finished, entries = 0, Counter[str]()
    kill_every = max(min(DOCUMENTS_PER_KILL, size // 4), 1)

    async def process_with_faults(number: int) -> None:
        nonlocal finished
        await process(client, number)
        finished += 1
        if finished % kill_every == kill_every // 2:
            fleet.kill_worker()
        if finished == max(size // 4, 1):
            await asyncio.to_thread(fleet.kill_sidecar)

    async def verify(number: int) -> None:
        found, kinds = await outcome(client, number)
        assert found == expected[number % SHAPES], f"doc-{number} differs from an undisturbed run"
        entries.update(kinds)

    with running_fleet(store) as fleet:
        async with AsyncClient(fleet.sidecar.address) as client:
            started = time.perf_counter()
            await for_each_document(size, process_with_faults)
            seconds, peak_mib = time.perf_counter() - started - fleet.downtime, fleet.peak_mib()
            await for_each_document(size, verify)
    story = (
        f"{entries['step_done']:,} steps in {seconds:.1f} s, {fleet.kills} workers killed, "
        f"{entries['attempt_failed']:,} attempts lost, sidecar down {fleet.downtime:.1f} s"
    )
    return Figures(size, 1000 * seconds / size, peak_mib, story)


@pytest.mark.long
async def test_every_document_ends_and_no_step_counts_twice(tmp_path, capsys):
    expected = await undisturbed_outcomes(tmp_path / "undisturbed.db")
    assert {found[:2] for found in expected} == {("done", "PUBLISHED"), ("done", "REJECTED")}

    runs = [await measure(size, tmp_path / f"{index}.db", expected) for index, size in enumerate(SIZES)]

    with capsys.disabled():
        print()
        for run in runs:
            print(f"{run.size:>7,} documents: {run.ms_per_document:.2f} ms each, {run.peak_mib:.0f} MiB; {run.story}")
        for what, figure in (("time per document", "ms_per_document"), ("sidecar's peak memory", "peak_mib")):
            ratio = getattr(runs[-1], figure) / getattr(runs[0], figure)
            print(f"{what}: {ratio:.2f}x, target {TARGET}x {'met' if ratio <= TARGET else 'MISSED'}")
