"""The clients inside other people's programs: exits, forks, threads and event loops."""

import asyncio
import subprocess
import sys
import textwrap

import pytest

from outrider import AsyncClient, InvalidCall

PROGRAMS = {
    "sync, never closed, holding a lock": """
        agent = Client(*sys.argv[1:]).open_task().agent("a")
        agent.lock("k").__enter__()
        print(agent.board.put("k", "ok").value)
    """,
    "async, never closed, holding a lock": """
        sidecar = AsyncClient(*sys.argv[1:])
        async def main():
            agent = (await sidecar.open_task()).agent("a")
            await agent.lock("k").__aenter__()
            print((await agent.board.put("k", "ok")).value)
        asyncio.run(main())
    """,
    "one async client in one loop after another": """
        board = AsyncClient(*sys.argv[1:]).board
        for _ in range(3):
            entry = asyncio.run(board.update("k", lambda old: old + 1, default=0))
        print("ok" if entry.value == 3 else entry)
    """,
    "a forked child": """
        board = Client(*sys.argv[1:]).board
        board.put("parent", 1)
        child = multiprocessing.get_context("fork").Process(target=board.put, args=("child", "ok"), daemon=True)
        child.start()
        child.join(20)
        board.put("parent again", 1)
        print(board.get("child").value)
    """,
    "an async client for each thread's loop": """
        async def count():
            async with AsyncClient(*sys.argv[1:]) as sidecar:
                for _ in range(20):
                    await sidecar.board.update("k", lambda old: old + 1, default=0)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: asyncio.run(count()), range(4)))
        print("ok" if Client(*sys.argv[1:]).board.get("k").value == 80 else "lost")
    """,
    "one async client shared by the loops of several threads": """
        board = AsyncClient(*sys.argv[1:]).board
        async def count():
            for _ in range(20):
                await board.update("k", lambda old: old + 1, default=0)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: asyncio.run(count()), range(4)))
        print("ok" if Client(*sys.argv[1:]).board.get("k").value == 80 else "lost")
    """,
}
IMPORTS = """
import asyncio, multiprocessing, sys
from concurrent.futures import ThreadPoolExecutor
from outrider import AsyncClient, Client
"""


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_works_and_exits_quietly(shared_sidecar, space, program):
    command = [sys.executable, "-c", IMPORTS + textwrap.dedent(PROGRAMS[program]), shared_sidecar.address, space]
    result = subprocess.run(command, capture_output=True, text=True, timeout=40)
    assert (result.returncode, result.stdout, result.stderr) == (0, "ok\n", "")


async def test_merged_calls_each_get_their_own_outcome(async_sidecar):
    keys = [{3: "", 5: 5}.get(number % 100, f"k{number}") for number in range(2_000)]
    outcomes = await asyncio.gather(*(async_sidecar.board.put(key, key) for key in keys), return_exceptions=True)
    assert sum(isinstance(outcome, InvalidCall) for outcome in outcomes) == 40
    stored = {entry.key: entry for entry in await async_sidecar.board.list()}
    assert {outcome.key: outcome for outcome in outcomes if not isinstance(outcome, Exception)} == stored


async def test_large_replies_to_merged_calls_all_arrive(async_sidecar):
    await async_sidecar.board.put("k", value := bytes(700_000))
    assert all(
        entry.value == value for entry in await asyncio.gather(*(async_sidecar.board.get("k") for _ in range(9)))
    )


async def test_cancelling_some_calls_spares_the_rest(async_sidecar):
    calls = [asyncio.create_task(async_sidecar.board.put(f"k{number}", number)) for number in range(100)]
    for _ in range(3):
        await asyncio.sleep(0)
    for call in calls[::2]:
        call.cancel()
    assert [entry.value for entry in await asyncio.gather(*calls[1::2])] == list(range(1, 100, 2))


async def test_a_sidecar_that_takes_smaller_batches_gets_them(serve):
    async with AsyncClient(serve("limits: {batch_operations: 3}").address) as sidecar:
        await asyncio.gather(*(sidecar.board.put(f"k{number}", number) for number in range(50)))
        assert len(await sidecar.board.list()) == 50
