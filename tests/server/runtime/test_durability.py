import asyncio
import contextlib
import itertools
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import AsyncClient, Client, Unavailable
from tests.support import eventually


@pytest.mark.parametrize(
    ("value_bytes", "writes"), [(10, 2_000), (40_000, 230), (40_000, 600)], ids=["journal", "checkpointing", "later"]
)
async def test_after_kill_9_under_load_every_acknowledged_write_is_there(serve, tmp_path, value_bytes, writes):
    process, acknowledged, enough = serve(), {}, asyncio.Event()

    async def write(board, writer):
        for number in itertools.count():
            key = f"{writer}/{number}"
            acknowledged[key] = await board.put(key, key.encode().ljust(value_bytes))
            if len(acknowledged) == writes:
                process.process.kill()
                enough.set()

    async with AsyncClient(process.address) as sidecar:
        writers = [asyncio.create_task(write(sidecar.board, writer)) for writer in range(16)]
        await enough.wait()
        for writer in writers:
            writer.cancel()
    process.restart()

    async with AsyncClient(process.address) as sidecar:
        stored = {entry.key: entry for entry in await sidecar.board.list()}
        assert [key for key, entry in acknowledged.items() if stored.get(key) != entry] == []
        assert (await sidecar.board.put("new", 1)).version > max(entry.version for entry in stored.values())
    process.stop()
    if writes == 600:
        with contextlib.closing(sqlite3.connect(tmp_path / "outrider.db")) as db:
            assert db.execute("SELECT parts FROM spaces").fetchone()[0], "no checkpoint was taken"


def test_downtime_expires_nothing_and_timers_then_run_on(connect):
    sidecar = connect()
    written = sidecar.board.put("brief", 1, ttl=2)
    sidecar.process.stop(signal.SIGKILL)
    time.sleep(2)
    sidecar.process.start()
    with Client(sidecar.process.address) as fresh:
        assert fresh.board.get("brief").version == written.version
        assert next(fresh.board.watch(after_revision=written.version, wait=20)).deleted


def test_sigterm_is_clean_even_with_a_call_waiting(serve, tmp_path):
    with (tmp_path / "log").open("wb") as log:
        process = serve(log=log)
    with Client(process.address, timeout=5) as sidecar, ThreadPoolExecutor() as pool:
        task = sidecar.open_task()
        task.agent("holder").lock("k").__enter__()
        waiting = pool.submit(task.agent("waiter").lock("k", wait=60).__enter__)
        eventually(lambda: task.board.locks()[0].waiters)
        assert process.stop() == 0
        sidecar.close()
        assert isinstance(waiting.exception(), Unavailable)
    assert not (tmp_path / "outrider.db-wal").exists()
    assert [line for line in (tmp_path / "log").read_text().splitlines() if " INFO " not in line] == []
