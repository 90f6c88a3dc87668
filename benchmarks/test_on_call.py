"""How long each question of the person on call takes, on a store of 100,000 tasks in 50 spaces."""

import asyncio
import contextlib
import time

import pytest
import uvloop

from outrider import AsyncClient
from outrider_server.process import SidecarProcess
from tests.postgres import Postgres, require_postgres
from tests.support import run_cli

SPACES, TASKS = 50, 2_000
CONFIG = """
label_budgets: {customer: {"*": {per: month, max_cost: 50}}}
stages: {NEW: [{target: reader, next: DONE}]}
"""
ONE = ("--space", "team-7")
CUSTOMER = (*ONE, "--label", "customer=c3")
COMMANDS = [
    ("spaces",),
    ("overview",),
    ("usage", "--since", "7d", "--by", "label:team,model"),
    ("limits", "running", "--max-cost", "9", *ONE),
    ("pause", *CUSTOMER),
    ("cancel", *CUSTOMER),
    ("purge", "--remove-labels", *CUSTOMER),
]


async def fill(addresses):
    async def one_task(client, team, number):
        task = await client.open_task(labels={"team": team, "customer": f"c{number % 20}"})
        await task.agent("coder").charge(input_tokens=100 + number, model=("gpt-5", "gpt-5-mini")[number % 2])
        if number % 7:
            await task.finish()

    for place in range(SPACES):
        async with AsyncClient(addresses[place % len(addresses)], team := f"team-{place}") as client:
            for first in range(0, TASKS, 250):
                await asyncio.gather(*(one_task(client, team, number) for number in range(first, first + 250)))
            await client.start(id="running", labels={"customer": "c1"})


@contextlib.contextmanager
def filled(kind, folder, flags=()):
    """The sidecars of a filled store. `flags` are the first one's."""
    (config := folder / "outrider.yaml").write_text(CONFIG)
    with contextlib.ExitStack() as stack:
        if kind == "a cluster":
            require_postgres()
        stores = [folder / "outrider.db"] if kind == "SQLite" else [stack.enter_context(Postgres()).new_database()] * 2
        sidecars = [
            stack.enter_context(SidecarProcess(store, config, flags=() if place else flags))
            for place, store in enumerate(stores)
        ]
        uvloop.run(fill([sidecar.address for sidecar in sidecars]))
        yield sidecars


@pytest.mark.long
@pytest.mark.parametrize("kind", ["SQLite", "a cluster"])
def test_each_command(tmp_path, figure, kind):
    with filled(kind, tmp_path) as sidecars:
        for command in COMMANDS:
            began = time.perf_counter()
            run_cli(*command, "--address", sidecars[0].address, check=True)
            figure(f"`outrider {command[0]}` on {kind}, with its start", f"{time.perf_counter() - began:.2f} s")
