"""A sidecar that nobody looks after: abandoned tasks, and one caller's heavy work beside a quiet space."""

import asyncio
import contextlib
import itertools
import multiprocessing
import os
import time

import psutil
import pytest
import uvloop

from outrider import AsyncClient, Client
from outrider_server.process import SidecarProcess
from tests.neglect.test_stalls import COSTLY_LOOP
from tests.support import eventually, run_cli

MIB = 2**20


def _write_until(enough, address, worst):
    with Client(address, "quiet") as client:
        client.board.put("k", 0, overwrite=True)
        worst.value = 1e-9
        while not enough.wait(0.005):
            began = time.perf_counter()
            client.board.put("k", 0, overwrite=True)
            worst.value = max(worst.value, time.perf_counter() - began)


@contextlib.contextmanager
def beside_a_quiet_space(address, figure, work):
    processes = multiprocessing.get_context("spawn")
    enough, worst = processes.Event(), processes.Value("d", 0)
    (writer := processes.Process(target=_write_until, args=(enough, address, worst))).start()
    eventually(lambda: worst.value)
    began = time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - began
        enough.set()
        writer.join()
    measured = f"{worst.value * 1e3:.0f} ms, in {seconds:.1f} s"
    figure(f"A quiet space's worst call during {work}", measured, "250 ms", worst.value < 0.25)


def large_task(client, mebibytes):
    task = client.open_task()
    for number in range(mebibytes):
        task.board.put(str(number), os.urandom(MIB))
    return task


def test_a_large_finished_task(tmp_path, figure):
    with SidecarProcess(tmp_path / "outrider.db") as sidecar, Client(sidecar.address) as client:
        (task := large_task(client, 20)).board.put("small", 1)
        holds = [task.agent("coder").reserve(1) for _ in range(20)]

        def milliseconds_for_a_read():
            began = time.perf_counter()
            for _ in range(200):
                task.board.get("small")
            return (time.perf_counter() - began) * 5

        async def read_at_once():
            async with contextlib.AsyncExitStack() as stack:
                readers = [await stack.enter_async_context(AsyncClient(sidecar.address)) for _ in range(200)]
                await asyncio.gather(*(reader.task(task.id).board.get("small") for reader in readers))

        live = milliseconds_for_a_read()
        task.finish()
        sidecar.restart()
        with beside_a_quiet_space(sidecar.address, figure, "200 reads and 20 late settlements of a 20 MiB task"):
            uvloop.run(read_at_once())
            for hold in holds:
                hold.settle(5)
        figure("A read of that task, finished against live", f"{milliseconds_for_a_read():.2f} against {live:.2f} ms")


def test_costly_routing(tmp_path, figure):
    (config := tmp_path / "outrider.yaml").write_text(COSTLY_LOOP)
    with (
        SidecarProcess(tmp_path / "outrider.db", config) as sidecar,
        Client(sidecar.address) as client,
        beside_a_quiet_space(sidecar.address, figure, "ten `goto` cycles over 10,000 items"),
    ):
        tasks = [client.start(payload={"items": list(range(10_000))}) for _ in range(10)]
        eventually(lambda: all(task.status().state == "suspended" for task in tasks), within=120)


def test_a_purge_of_a_large_store(tmp_path, figure):
    with SidecarProcess(tmp_path / "outrider.db") as sidecar, Client(sidecar.address, timeout=300) as client:
        for _ in range(200):
            (task := large_task(client, 2)).finish()
        with beside_a_quiet_space(sidecar.address, figure, "a purge in a store of 400 MiB"):
            task.purge()


async def abandon(address, count):
    """Returns the tasks opened each second, in each tenth of them."""

    async def one_request(number):
        task = await client.open_task(labels={"team": f"team-{number % 20}", "request": str(number % 1000)})
        await task.agent(f"agent-{number % 5}").charge(input_tokens=100, model=("gpt-5", "gpt-5-mini")[number % 2])

    async def serve(numbers):
        for number in numbers:
            await one_request(number)

    async with AsyncClient(address) as client:
        times = [time.perf_counter()]
        for tenth in range(10):
            numbers = iter(range(tenth * count // 10, (tenth + 1) * count // 10))
            await asyncio.gather(*(serve(numbers) for _ in range(256)))
            times.append(time.perf_counter())
    return [count / 10 / (end - start) for start, end in itertools.pairwise(times)]


def test_cancelling_abandoned_tasks(tmp_path, figure):
    with SidecarProcess(tmp_path / "outrider.db") as sidecar:
        uvloop.run(abandon(sidecar.address, 24_400))
        began = time.perf_counter()
        run_cli("cancel", "--state", "running", "--address", sidecar.address, check=True)
        figure("`outrider cancel` of 24,400 tasks", f"{time.perf_counter() - began:.1f} s")


@pytest.mark.long
def test_a_million_abandoned_tasks(tmp_path, figure):
    count = int(os.environ.get("BENCH_TASKS", "1000000"))
    with SidecarProcess(tmp_path / "outrider.db") as sidecar, Client(sidecar.address) as client:
        rates = uvloop.run(abandon(sidecar.address, count))
        size = psutil.Process(sidecar.process.pid).memory_info().rss
        figure(f"Memory with {count:,} abandoned tasks", f"{size / 1e6:.0f} MB", "200 MB", size < 200e6)
        figure("  tasks opened and charged each second, by tenths", ", ".join(f"{rate:,.0f}" for rate in rates))
        for by in (("space",), ("label:team", "model"), ("label:team", "label:request", "day")):
            began = time.perf_counter()
            assert sum(row.tokens for row in client.usage(*by, since=time.time() - 7 * 86_400)) == 100 * count
            seconds = time.perf_counter() - began
            figure(f"  usage by {', '.join(by)}", f"{seconds * 1e3:.0f} ms", "200 ms", seconds < 0.2)
