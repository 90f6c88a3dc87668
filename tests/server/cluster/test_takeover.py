"""Losing a sidecar loses nothing, and its callers need no code for it."""

import asyncio
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from xxhash import xxh3_64_hexdigest

from outrider import Client, Unavailable
from outrider._providers.exchange import Prompt, Reply, ToolCall, Usage
from outrider.adapters._shared.meter import Meter
from outrider_server.process import SidecarProcess
from tests.history.link import Link
from tests.postgres import SOCKET
from tests.support import PLENTY, eventually, run_cli


def owners(sidecar):
    status = json.loads(run_cli("status", "--address", sidecar.address, "--json").stdout)
    addresses = {each["id"]: each["address"] for each in status["sidecars"]}
    return {space["name"]: addresses.get(space["owner"]) for space in status["spaces"]}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP], ids=lambda how: how.name)
def test_calls_waits_and_watches_ride_through_the_loss_of_the_owner(join, how):
    owner, other = join(), join()
    task = other.client.task(owner.client.open_task(**PLENTY).id)
    coder = task.agent("coder")
    first = coder.board.put("step/1", "before")
    hold = coder.reserve(tokens=100, ttl=3)  # shorter than a takeover, which is not time served

    with ThreadPoolExecutor(2) as pool:
        changes = task.agent("watcher").board.watch("step/", after_revision=0)
        watching = pool.submit(lambda: [next(changes).value for _ in range(2)])
        receiving = pool.submit(task.agent("qa").receive, wait=60)
        time.sleep(0.2)
        owner.process.send_signal(how)
        coder.board.put("step/1", "after", if_version=first.version)
        assert task.status().held.tokens == 100
        coder.send("qa", "Ready for review.", tokens=0)
        assert watching.result() == ["before", "after"]
        assert [message.text for message in receiving.result()] == ["Ready for review."]
    hold.settle(tokens=60)
    assert owners(other) == {"default": other.address}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=lambda how: how.name)
async def test_an_adapter_does_not_take_a_takeover_for_an_outage(join, how):
    owner, other = join(), join()
    task = other.client.task(owner.client.open_task(**PLENTY).id)
    meter = Meter.of_agent(task.agent("coder"), {"on_unavailable": "refuse"})
    call = await meter.begin(Prompt("m", 100, 200), blocks=False)
    owner.process.send_signal(how)
    await call.finish(Reply(Usage(60, 10), calls=[ToolCall("1", "look_up", "A17")]))
    assert task.status().tokens_spent == 70


async def test_a_stop_does_not_wait_out_a_silent_database(postgres, database, join, tmp_path):
    async with Link(postgres.socket, tmp_path / SOCKET) as link:
        with (tmp_path / "log").open("wb") as log:
            url = database.replace(str(postgres.folder), str(tmp_path))
            owner = await asyncio.to_thread(SidecarProcess, url, log=log)
        try:
            with Client(owner.address) as sidecar:
                await asyncio.to_thread(sidecar.board.put, "k", 1)
            link.swallows_all = True
        finally:
            assert await asyncio.to_thread(owner.stop) == 0
    assert "stopping without its store" in (tmp_path / "log").read_text()
    assert join().client.board.get("k").value == 1


def test_a_watch_that_is_behind_the_last_checkpoint_resumes_where_it_was(join):
    owner, other = join(), join()
    board = owner.client.board
    changes = other.client.board.watch("plan/", after_revision=board.put("plan/a", 1).version)
    board.put("plan/a", 2, overwrite=True)
    assert next(changes).value == 2
    board.put("plan/b", 3)
    board.delete("plan/a", overwrite=True)
    for _ in range(12):  # more than the journal holds before a checkpoint
        board.put("bulk", bytes(1024 * 1024), overwrite=True)
    time.sleep(1)
    owner.stop()
    assert [(change.key, change.value) for change in (next(changes), next(changes))] == [
        ("plan/b", 3),
        ("plan/a", None),
    ]


def test_a_client_given_two_addresses_outlives_the_sidecar_that_it_was_calling(join):
    first, second = join(), join()
    with Client(f"ipv4:{first.address},{second.address}") as sidecar:
        entry = sidecar.board.put("k", 1)
        assert owners(second) == {"default": first.address}
        first.stop()
        assert sidecar.board.put("k", 2, if_version=entry.version).value == 2


def test_a_dead_owners_timers_run_on_with_nobody_calling(postgres, database, join):
    owner, other = join("limits: {idle_task: 2s}"), join()
    owner.client.open_task()
    owner.stop(signal.SIGKILL)
    eventually(lambda: postgres.sql("SELECT count(*) FROM outrider.archive", database) == "1")
    assert [task.state for task in other.client.tasks()] == ["cancelled"]


def test_a_space_that_cannot_be_read_is_refused_by_name_and_harms_no_other(postgres, database, join):
    (first := join()).client.board.put("k", 1)
    first.stop()
    events = msgspec.msgpack.encode([[999]])
    damage = f"UPDATE outrider.journal SET events = '\\x{events.hex()}', checksum = '\\x{xxh3_64_hexdigest(events)}'"
    postgres.sql(damage, database)
    sidecar = join()
    eventually(lambda: postgres.sql("SELECT epoch > 1 FROM outrider.spaces", database) == "t")  # it was adopted
    with Client(sidecar.address, timeout=1) as damaged, pytest.raises(Unavailable, match="'default' cannot be read"):
        damaged.board.get("k")
    with Client(sidecar.address, "other") as other:
        assert other.board.put("k", 2).value == 2


def test_a_sleeping_space_moves_to_the_sidecar_of_its_next_caller(join):
    owner, other = join("limits: {idle_space: 0.1s}"), join()
    owner.client.board.put("k", 1)

    def moved():
        time.sleep(1.5)  # a call keeps it awake
        return other.client.board.get("k").value == 1 and owners(other) == {"default": other.address}

    eventually(moved)


def test_a_space_that_was_only_read_leaves_nothing_behind(postgres, database, join):
    sidecar = join()
    assert sidecar.client.board.get("k") is None
    sidecar.stop()
    rows = "SELECT (SELECT count(*) FROM outrider.spaces), (SELECT count(*) FROM outrider.sidecars)"
    assert postgres.sql(rows, database) == "0|0"


def test_a_store_moves_from_sqlite_to_postgres_and_back(connect, database, join, tmp_path):
    before = connect()
    for _ in range(10):  # so that there is a checkpoint too
        entry = before.board.put("bulk", bytes(1024 * 1024), overwrite=True)
    before.open_task("live").agent("coder").charge(tokens=7)
    before.open_task("ended").finish()

    def move(source, target, *flags):
        (backup := tmp_path / "backup").unlink(missing_ok=True)
        assert run_cli("backup", backup, "--store", source).returncode == 0
        return run_cli("restore", backup, "--store", target, *flags)

    def check(sidecar):
        assert sidecar.board.get("bulk") == entry
        assert (sidecar.task("live").status().tokens_spent, sidecar.task("ended").status().state) == (7, "done")

    assert "Restored 1 space and 1 archived task" in move(tmp_path / "outrider.db", database).stdout
    check(after := join().client)
    assert "first stop the sidecars at 127.0.0.1:" in move(tmp_path / "outrider.db", database, "--replace").stderr
    after.board.put("later", 1)
    assert move(database, tmp_path / "again.db").returncode == 0
    check(again := connect(store=tmp_path / "again.db"))
    assert again.board.get("later").value == 1
