"""Sends 60 documents through 23 agents, and shows how one of them was routed: python examples/pipeline/run.py"""

import asyncio
from collections import Counter
from pathlib import Path

import agents
from documents import SHAPES, document

from outrider import AsyncClient
from outrider_server.process import SidecarProcess


async def main(address: str) -> None:
    async with AsyncClient(address) as sidecar:
        agents.register(sidecar)
        workers = asyncio.create_task(sidecar.run_workers())
        tasks = [await sidecar.start("documents", id=f"doc-{n}", payload=document(n)) for n in range(SHAPES)]
        results = [await task.result(wait=60) for task in tasks]
        sidecar.drain()

        traces = [await task.trace() for task in tasks]
        print(f"{tasks[5]} is a contract that fails its first review:")
        for entry in traces[5]:
            if entry.kind == "decision":
                print(f"  {entry.text}")
        print(f"  => {results[5]['summary']}")

        steps = Counter(entry.agent for trace in traces for entry in trace if entry.kind == "step_done")
        ends = Counter([(await task.status()).stage for task in tasks])
        print(f"{len(steps)} agents did {steps.total()} steps")
        print(", ".join(f"{count} {stage}" for stage, count in ends.most_common()))
        await workers


if __name__ == "__main__":
    with SidecarProcess(config=Path(__file__).with_name("outrider.yaml")) as process:
        asyncio.run(main(process.address))
