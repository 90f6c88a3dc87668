"""Files that were damaged while the sidecar was down. It starts with everything, or refuses and says why."""

import contextlib
import os
import shutil
import signal
import sqlite3
from pathlib import Path

import pytest

from outrider import Client
from outrider_server.errors import StartupError, StoreError
from outrider_server.stores import open_store
from tests.history.sidecars import Refusal
from tests.support import run_cli

PAGE = 4096
SPACES = ("first", "second")


def filled(sidecar, how):
    for space in SPACES:
        with Client(sidecar.address, space) as client:
            for number in range(10):
                client.board.put(str(number), bytes([number]) * 1500)
    sidecar.stop(how)
    return sidecar


@pytest.fixture
def stopped(start):
    return filled(start(), signal.SIGTERM)


@pytest.fixture
def crashed(start):
    """Its commits are still in the write-ahead log."""
    return filled(start(), signal.SIGKILL)


def log_of(sidecar):
    return Path(f"{sidecar.store}-wal")


def keys_after_start(sidecar):
    with Client(sidecar.start().address, SPACES[-1]) as client:
        return len(list(client.board.list()))


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda log: os.truncate(log, 0),
        lambda log: os.truncate(log, log.stat().st_size - 1),
        lambda log: overwrite(log, 0, b"nonsense"),
        lambda log: overwrite(log, log.stat().st_size // 2, b"nonsense" * 8),
    ],
    ids=["missing", "emptied", "cut short", "bad header", "bad middle"],
)
def test_a_log_that_has_lost_commits_is_refused_and_kept(crashed, damage):
    damage(log := log_of(crashed))
    before = log.read_bytes() if log.exists() else b""
    with pytest.raises(Refusal, match=r"has lost acknowledged commits.*outrider\.db-wal"):
        crashed.start()
    assert (log.read_bytes() if log.exists() else b"") == before


def test_an_operator_can_accept_the_loss(crashed):
    os.truncate(log_of(crashed), log_of(crashed).stat().st_size - 1)
    with pytest.raises(Refusal, match=r"delete .*outrider\.db\.lock"):
        crashed.start()
    Path(f"{crashed.store}.lock").unlink()
    assert keys_after_start(crashed) == 9


def test_half_a_commit_at_the_end_of_the_log_is_no_loss(crashed):
    with log_of(crashed).open("ab") as log:
        log.write(b"torn" * 700)
    assert keys_after_start(crashed) == 10


def test_a_log_that_another_program_has_folded_in_is_no_loss(crashed):
    with contextlib.closing(sqlite3.connect(crashed.store)) as db:
        db.execute("SELECT * FROM spaces").fetchall()
    assert not log_of(crashed).exists()
    assert keys_after_start(crashed) == 10


def test_a_log_without_its_store_is_not_taken_for_a_fresh_start(crashed):
    crashed.store.unlink()
    with pytest.raises(Refusal, match=r"is missing, but .*-wal"):
        crashed.start()
    log_of(crashed).unlink()
    assert keys_after_start(crashed) == 0


def test_an_older_copy_put_in_place_of_the_store_is_refused(stopped):
    older = stopped.store.read_bytes()
    with Client(stopped.start().address) as client:
        client.board.put("newer", 1)
    stopped.stop(signal.SIGTERM)
    stopped.store.write_bytes(older)
    with pytest.raises(Refusal, match="has lost acknowledged commits"):
        stopped.start()


def test_the_command_names_the_damage_in_one_line_and_exits_with_1(stopped):
    os.truncate(stopped.store, 0)
    result = run_cli("serve", "--listen", stopped.address, "--store", stopped.store)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "it is empty, but it has held data" in result.stderr


async def contents(path):
    store = await open_store(str(path))
    try:
        return {space: await store.load(space) for space in await store.spaces()}
    finally:
        await store.close()


@pytest.mark.parametrize("after", [signal.SIGTERM, signal.SIGKILL], ids=["after a stop", "after a crash"])
async def test_whichever_page_is_cut_off_or_spoiled_the_store_loads_whole_or_not_at_all(start, tmp_path, after):
    original = filled(start(), after).store

    def copy(name):
        (folder := tmp_path / name).mkdir()
        for file in original.parent.glob(f"{original.name}*"):
            shutil.copy(file, folder)
        return folder / original.name

    whole, size = await contents(copy("whole")), original.stat().st_size
    assert set(whole) == set(SPACES)
    damaged = []
    for length in (0, 1, 100, *range(PAGE, size, PAGE), size - 1):
        os.truncate(path := copy(f"cut to {length}"), length)
        damaged.append(path)
    for offset in range(0, size, PAGE):
        for name, filler in (("zeros", b"\0"), ("noise", b"\xa5")):
            overwrite(path := copy(f"{name} at {offset}"), offset, filler * PAGE)
            damaged.append(path)
    for path in damaged:
        try:
            assert await contents(path) == whole, path.parent.name
        except (StartupError, StoreError) as error:
            assert str(path) in str(error)  # noqa: PT017
