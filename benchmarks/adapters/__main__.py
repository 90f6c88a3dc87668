"""The time that an adapter adds to a model call, as a multiple of one bare RPC: `make bench-adapters`.

Each round makes the call unguarded, the call guarded and the RPC, in a shuffled order, so that noise falls on all.
"""

import asyncio
import inspect
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import grpc

from benchmarks.adapters.calls import CALLS
from outrider import Client
from outrider.v1.board_pb2 import GetRequest
from outrider.v1.board_pb2_grpc import BoardServiceStub
from tests.adapters.processes import OFFLINE, Sidecar
from tests.adapters.provider import Provider

ROUNDS, WARM_UP = 80, 15
TARGET = 4


async def seconds_of(call):
    began = time.perf_counter()
    if inspect.isawaitable(outcome := call()):
        await outcome
    return time.perf_counter() - began


async def measure(name, store, address, provider):
    with Client(address) as sidecar:
        for label, make in CALLS[name].items():
            provider.reset()
            task = sidecar.open_task(max_tokens=10**9)
            plain, guarded = make(None, provider), make(task.agent("coder"), provider)
            api = grpc.aio if inspect.iscoroutinefunction(guarded) else grpc
            get, request = BoardServiceStub(api.insecure_channel(address)).Get, GetRequest(key="absent")
            times = {call: [] for call in (plain, guarded, lambda get=get, request=request: get(request))}
            for _ in range(WARM_UP + ROUNDS):
                for call in random.sample(list(times), len(times)):
                    times[call].append(await seconds_of(call))
            status = task.status()
            assert status.state == "running"
            assert abs(status.tokens_spent / provider.billed - 0.5) < 0.01, "half of the calls must have been metered"
            without, within, bare = (seconds[WARM_UP:] for seconds in times.values())
            added = statistics.median(ours - theirs for ours, theirs in zip(within, without, strict=True))
            ratio = added / (rpc := statistics.median(bare))
            figures = f"adds {added * 1e3:5.2f} ms, bare RPC {rpc * 1e3:4.2f} ms: {ratio:4.1f} times"
            print(f"{label:28} {store:7} {figures}, under {TARGET} {'met' if ratio < TARGET else 'MISSED'}", flush=True)


def main(name):
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        os.environ.update(OFFLINE, OPENAI_BASE_URL=f"{provider.url}/v1", ANTHROPIC_BASE_URL=provider.url)
        os.environ.update(OPENAI_API_KEY="none", ANTHROPIC_API_KEY="none")
        for store, place in {"SQLite": Path(folder, "outrider.db"), "memory": "memory"}.items():
            process = Sidecar(place)
            try:
                asyncio.run(measure(name, store, process.address, provider))
            finally:
                process.kill()


main(sys.argv[1])
