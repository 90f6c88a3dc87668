"""A purge leaves no trace of a task's content in the store's files."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import Refused
from outrider_core.engine.operations import OPERATIONS
from outrider_core.settings import Settings
from outrider_server.config import load
from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime.spaces import Spaces
from outrider_server.stores import open_snapshot, open_store
from tests.support import PLENTY, eventually, run_cli

SECRET = "sk-live-4f9a1c77e2"


def leaks(folder):
    return [path.name for path in folder.glob("outrider.db*") if SECRET.encode() in path.read_bytes()]


def paste_everywhere(sidecar):
    task = sidecar.open_task("leaky", **PLENTY)
    coder, qa = task.agent("coder"), task.agent("qa")
    coder.board.put(SECRET, SECRET * 2_000)
    coder.board.put(SECRET, "changed", overwrite=True)
    child = task.child("helper", inputs={"key": SECRET})
    child.agent("searcher").reserve(tokens=100).settle(tokens=70)
    child.finish({"found": SECRET})
    coder.send("qa", f"The key is {SECRET}", tokens=5)
    assert qa.receive()
    while coder.send("qa", f"Use {SECRET} now", tokens=5):
        pass
    task.cancel(f"it leaked {SECRET}")
    return task


def test_a_secret_leaves_the_files_and_the_totals_stay_across_a_restart(connect, tmp_path):
    sidecar = connect("stages: {NEW: [{goto: DONE}]}")
    task = paste_everywhere(sidecar)
    run = sidecar.start(id="run", payload={"key": SECRET})
    sidecar.board.put("other", "stays")
    before, cost = task.status(), task.cost()
    assert leaks(tmp_path)
    run.purge()
    with pytest.raises(Refused, match="was purged"):
        run.retry("NEW")
    assert run_cli("purge", "leaky", "--address", sidecar.process.address).returncode == 0
    for restart in (sidecar.process.restart, lambda: None):
        assert leaks(tmp_path) == []
        after = task.status()
        assert (after.state, after.spent, after.descendants, task.cost()) == ("cancelled", before.spent, 1, cost)
        assert [(stop.reason, stop.count) for stop in after.stops] == [("repeat", 1)]
        assert [entry.kind for entry in task.trace()] == ["purged"]
        assert (task.board.list(), run.result(), sidecar.board.get("other").value) == ([], {}, "stays")
        assert sidecar.open_task("leaky").status().state == "cancelled"
        restart()


async def test_a_purge_outwaits_a_backup_and_holds_up_nobody_meanwhile(connect, tmp_path):
    sidecar = connect()
    task = paste_everywhere(sidecar)
    snapshot = open_snapshot(str(tmp_path / "outrider.db"))
    with ThreadPoolExecutor() as pool:
        purging = pool.submit(task.purge)
        eventually(lambda: not task.status().note)
        await asyncio.sleep(0.3)
        sidecar.board.put("meanwhile", 1)
        assert not purging.done()
        await snapshot.close()
        purging.result()
    assert leaks(tmp_path) == []


async def call(spaces, name, /, **fields):
    return await (await spaces.runner("")).call(OPERATIONS[name], OPERATIONS[name].request_type(**fields))


@pytest.mark.parametrize("step", ["write_chunk", "finish_checkpoint", "prune", "scrub"])
async def test_a_purge_that_is_cut_short_says_so_and_is_finished_at_the_next_start(tmp_path, monkeypatch, step):
    async def broken(*_):
        raise StoreError("the disk is gone")

    spaces = Spaces(store := await open_store(str(tmp_path / "outrider.db")), Settings())
    await call(spaces, "open_task", name="t", inputs_json={"key": f'"{SECRET}"'})
    await (await spaces.runner("")).committer.checkpoint_now()
    await call(spaces, "finish_task", task="t")
    monkeypatch.setattr(store, step, broken)
    with pytest.raises(Unavailable, match="still in the store's files"):
        await call(spaces, "purge_task", task="t")
    await spaces.stop()
    await store.close()
    assert leaks(tmp_path)

    spaces = Spaces(store := await open_store(str(tmp_path / "outrider.db")), Settings())
    await spaces.adopt("default")
    async with asyncio.timeout(20):
        while (await store.load("default")).unscrubbed:
            await asyncio.sleep(0.01)
    await spaces.stop()
    await store.close()
    assert leaks(tmp_path) == []


async def test_a_workers_stored_claim_goes_with_the_task(tmp_path):
    (config := tmp_path / "outrider.yaml").write_text("stages: {NEW: [{target: reader, next: DONE}]}")
    spaces = Spaces(store := await open_store(str(tmp_path / "outrider.db")), load(config))
    await call(spaces, "start_workflow", id="t", payload_json=f'{{"key": "{SECRET}"}}')
    assert SECRET in (await call(spaces, "claim_steps", agent="reader", request_id="1")).steps[0].payload_json
    await call(spaces, "cancel_task", task="t")
    await call(spaces, "purge_task", task="t")
    await spaces.stop()
    await store.close()
    assert leaks(tmp_path) == []


def test_a_running_task_is_not_purged(sidecar):
    task = sidecar.open_task(inputs={"key": 1})
    with pytest.raises(Refused, match="finish or cancel it"):
        task.purge()
    assert task.board.get("key").value == 1
