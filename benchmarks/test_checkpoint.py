"""How long a checkpoint holds other callers up. In one process with no gRPC, so that "a commit" is only that."""

import asyncio
import statistics
import time

import uvloop

from outrider.v1.board_pb2 import PutRequest
from outrider_core.engine.operations import OPERATIONS
from outrider_core.settings import Settings
from outrider_server.runtime.spaces import Spaces
from outrider_server.stores import open_store

KEYS, VALUE_BYTES, CHECKPOINTS = 100_000, 1_000, 3


async def measure(path):
    store = await open_store(str(path))
    spaces = Spaces(store, Settings())
    runner = await spaces.runner("default")

    async def put(key, size):
        started = time.perf_counter()
        await runner.call(OPERATIONS["put"], PutRequest(key=key, data=bytes(size), overwrite=True))
        return time.perf_counter() - started

    async def probe_during(work):
        running, latencies = asyncio.ensure_future(work), []
        while not running.done():
            latencies.append(await put("probe", 100))
        return latencies

    for start in range(0, KEYS, 1_000):
        await asyncio.gather(*(put(f"key-{number}", VALUE_BYTES) for number in range(start, start + 1_000)))
    await runner.committer.checkpoint_now()
    rounds = [
        (await probe_during(asyncio.sleep(2)), await probe_during(runner.committer.checkpoint_now()))
        for _ in range(CHECKPOINTS)
    ]
    await spaces.stop()
    await store.close()
    return rounds


def test_longest_stall_during_a_checkpoint_of_100_mb(tmp_path, figure):
    rounds = uvloop.run(measure(tmp_path / "outrider.db"))
    commit = statistics.median(latency for quiet, _ in rounds for latency in quiet)
    without, during = (statistics.median(max(pair[side]) for pair in rounds) for side in (0, 1))
    typical = sorted(latency for _, busy in rounds for latency in busy)
    p99 = typical[len(typical) * 99 // 100]
    figure(
        "Longest stall in a checkpoint of 100 MB",
        f"{during * 1e3:.1f} ms (p99 {p99 * 1e3:.1f} ms); with none, {without * 1e3:.1f} ms",
    )
    figure(
        f"  against the median commit of {commit * 1e3:.2f} ms",
        f"{during / commit:.0f} times",
        "20 times",
        during < 20 * commit,
    )
