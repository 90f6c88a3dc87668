"""An operation should cost the same with ten times the keys, tasks or waiters. And what each takes in memory."""

import asyncio
import contextlib
import itertools
import os
import random
import time

import psutil
import pytest
import uvloop

from benchmarks.versus.contenders import PLENTY, VALUE, Outrider
from benchmarks.versus.race import drive, race
from outrider import AsyncClient, Client
from outrider.models import Put
from outrider_server.process import SidecarProcess

AGENTS = 64


def resident(sidecar):
    return psutil.Process(sidecar.process.pid).memory_info().rss


async def with_keys(client, count, _):
    for start in range(0, count, 5_000):
        await client.board.put_many([Put(f"key-{number:08}", VALUE) for number in range(start, start + 5_000)])
    return lambda: client.board.put(f"key-{random.randrange(count):08}", VALUE, overwrite=True)


async def with_tasks(client, count, _):
    agents = []
    for _ in range(count // 500):
        tasks = await asyncio.gather(*(client.open_task(max_tokens=PLENTY) for _ in range(500)))
        agents += [task.agent("worker") for task in tasks]

    async def step():
        await (await random.choice(agents).reserve(tokens=800)).settle(tokens=640)

    return step


async def with_waiters(client, count, background):
    """A step wakes one of the waiting agents, which acknowledges the message and waits again."""
    task = await client.open_task(max_tokens=PLENTY, max_turns=PLENTY)
    sender, numbers, idle, woken = task.agent("sender"), itertools.count(), asyncio.Queue(), {}

    async def wait_for_mail(agent):
        while True:
            idle.put_nowait(agent.name)
            (message,) = await agent.receive(wait=600)
            await message.ack()
            woken.pop(agent.name).set_result(None)

    async def step():
        name = await idle.get()
        woken[name] = done = asyncio.get_running_loop().create_future()
        assert await sender.send(name, f"Take ticket {next(numbers)}.")
        await done

    background += [asyncio.create_task(wait_for_mail(task.agent(f"agent-{number}"))) for number in range(count)]
    return step


@pytest.mark.parametrize(
    ("what", "count", "prepare"),
    [("keys", 1_000_000, with_keys), ("live tasks", 10_000, with_tasks), ("waiting agents", 1_000, with_waiters)],
)
def test_ten_times_as_many(tmp_path, figure, what, count, prepare):
    (config := tmp_path / "outrider.yaml").write_text("limits: {space_bytes: 4GiB}")

    async def run(sidecars):
        teams, background, used = {}, [], {}
        async with contextlib.AsyncExitStack() as clients:
            for size, sidecar in sidecars.items():
                client = await clients.enter_async_context(AsyncClient(sidecar.address))
                teams[size] = [await prepare(client, size, background)] * AGENTS
                await asyncio.sleep(2)
                used[size] = resident(sidecar)
            try:
                return await race(teams), (used[count] - used[count // 10]) / (count - count // 10)
            finally:
                for waiter in background:
                    waiter.cancel()

    with SidecarProcess(tmp_path / "few.db", config) as few, SidecarProcess(tmp_path / "many.db", config) as many:
        results, each = uvloop.run(run({count // 10: few, count: many}))
    ratio = results[count // 10].times(results[count])
    figure(f"Cost with {count:,} {what}, against {count // 10:,}", f"{ratio:.2f} times", "1.3 times", ratio <= 1.3)
    if what == "keys":
        figure("  memory for each, beyond its value", f"{each - 100:,.0f} bytes", "300 bytes", each - 100 < 300)
    else:
        figure("  memory for each", f"{each:,.0f} bytes")


def test_an_idle_sidecar(tmp_path, figure):
    with SidecarProcess(tmp_path / "outrider.db") as sidecar:
        figure("Memory of an idle sidecar", f"{resident(sidecar) / 1e6:.0f} MB", "100 MB", resident(sidecar) < 100e6)
        with Client(sidecar.address) as client:
            client.open_task().agent("coder").charge(input_tokens=1, model="gpt-5")
        size = resident(sidecar)
        figure("The same, with the built-in prices loaded", f"{size / 1e6:.0f} MB", "100 MB", size < 100e6)


@pytest.mark.long
def test_steady_load_levels_off(tmp_path, figure):
    seconds, samples = float(os.environ.get("BENCH_STEADY_SECONDS", "600")), []

    async def run(sidecar):
        await (outrider := Outrider()).open(sidecar.address)
        steps = [await work() for work in (outrider.compare_and_set, outrider.reserve_and_settle) for _ in range(32)]
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            await drive(steps, 1)
            samples.append((resident(sidecar), sum(file.stat().st_size for file in tmp_path.iterdir())))
        await outrider.close()

    with SidecarProcess(tmp_path / "outrider.db") as sidecar:
        uvloop.run(run(sidecar))
    fifth = len(samples) // 5
    for place, what in enumerate(("memory", "store")):
        peaks = [
            max(sample[place] for sample in samples[start : start + fifth]) for start in range(0, 5 * fifth, fifth)
        ]
        measured = ", ".join(f"{peak / 1e6:.0f}" for peak in peaks) + " MB"
        figure(
            f"Peak {what} in each fifth of {seconds:g} s of load", measured, "levels off", peaks[4] <= 1.05 * peaks[2]
        )
