"""backup and restore."""

import asyncio
import threading

import pytest
from typer.testing import CliRunner

from outrider_core.engine.archive import ArchivedTask
from outrider_core.engine.space import Commit
from outrider_core.state import events
from outrider_server.cli import build_app
from outrider_server.stores import open_snapshot, open_store
from outrider_server.stores.backup import MAGIC
from outrider_server.stores.base import Position
from tests.support import eventually

NOTHING = events.encode([])


def run(*arguments):
    return CliRunner().invoke(build_app(arguments[0]), [str(argument) for argument in arguments])


def refusal(*arguments):
    result = run(*arguments)
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    return result.stderr


async def fill(path, spaces, journalled=NOTHING):
    store = await open_store(str(path))
    for space in spaces:
        await store.append(space, 1, Commit(1, 0.5, NOTHING, [ArchivedTask("t", 1, 2.0, b"status", NOTHING)]))
        for part in range(2):
            await store.write_chunk(space, 1, part, NOTHING)
        await store.finish_checkpoint(space, Position(1, 1, 0.5), 2)
        await store.append(space, 2, Commit(2, 1.5, journalled, []))
    await store.close()


async def contents(path):
    snapshot = open_snapshot(str(path))
    pieces = [piece async for piece in snapshot.pieces()]
    await snapshot.close()
    return pieces


@pytest.fixture
def backup(tmp_path):
    asyncio.run(fill(tmp_path / "old?#.db", "ab"))
    assert (
        "2 spaces and 2 archived tasks" in run("backup", tmp_path / "backup", "--store", tmp_path / "old?#.db").stdout
    )
    return tmp_path / "backup"


def test_a_backup_taken_under_writes_restores_one_instant(connect, tmp_path):
    sidecar, stop, acknowledged = connect(), threading.Event(), [0]
    sidecar.open_task("archived").finish({"answer": 42})

    def write():
        while not stop.is_set():
            count = acknowledged[0] + 1
            sidecar.board.transact(put={"left": count, "right": count}, overwrite=True)
            acknowledged[0] = count

    (writer := threading.Thread(target=write)).start()
    try:
        before = eventually(lambda: acknowledged[0])
        assert run("backup", tmp_path / "backup", "--store", tmp_path / "outrider.db").exit_code == 0
    finally:
        stop.set()
        writer.join()
    restore = ("restore", tmp_path / "backup", "--store", tmp_path / "outrider.db", "--replace")
    assert "in use" in refusal(*restore)
    sidecar.board.put("later", 1)
    sidecar.process.stop()
    assert run(*restore).exit_code == 0
    sidecar.process.start()
    left, right = sidecar.board.list()
    assert left.value == right.value >= before
    assert sidecar.task("archived").result() == {"answer": 42}


def test_a_store_that_holds_data_is_replaced_only_when_asked(backup, tmp_path):
    asyncio.run(fill(store := tmp_path / "new.db", "c"))
    assert "--replace" in refusal("restore", backup, "--store", store)
    assert asyncio.run(contents(store))[0].name == "c"
    assert run("restore", backup, "--store", store, "--replace").exit_code == 0
    assert asyncio.run(contents(store)) == asyncio.run(contents(tmp_path / "old?#.db"))


def test_a_store_that_was_cut_to_nothing_can_be_restored(backup, tmp_path):
    (tmp_path / "old?#.db").write_bytes(b"")
    assert run("restore", backup, "--store", tmp_path / "old?#.db").exit_code == 0


def test_a_backup_never_overwrites_and_a_failed_one_leaves_nothing(backup, tmp_path):
    store, folder = tmp_path / "old?#.db", tmp_path / "out"
    folder.mkdir()
    assert backup.stat().st_mode & 0o077 == 0
    assert "already exists" in refusal("backup", backup, "--store", store)
    assert "no store at" in refusal("backup", folder / "b", "--store", folder / "typo.db")
    assert "cannot write" in refusal("backup", folder / "missing" / "b", "--store", store)
    asyncio.run(fill(store := tmp_path / "corrupt.db", "a", b"intact"))
    store.write_bytes(store.read_bytes().replace(b"intact", b"broken"))
    assert "fails its checksum" in refusal("backup", folder / "b", "--store", store)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[:-16], "ends too soon"),
        (lambda whole: whole.replace(b"status", b"statue"), "checksum fails"),
        (lambda whole: MAGIC + b"\x63" + whole[len(MAGIC) + 1 :], "format 99"),
        (lambda whole: b"", "not a file that `outrider backup` wrote"),
    ],
)
def test_a_bad_backup_is_refused_before_a_store_is_made(backup, tmp_path, spoil, cause):
    backup.write_bytes(spoil(backup.read_bytes()))
    assert cause in refusal("restore", backup, "--store", tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()


def test_a_backup_whose_space_does_not_load_is_refused(tmp_path):
    asyncio.run(fill(tmp_path / "old.db", "a", events.encode([events.Archived("never opened")])))
    run("backup", tmp_path / "backup", "--store", tmp_path / "old.db")
    assert "space 'a' of the backup" in refusal("restore", tmp_path / "backup", "--store", tmp_path / "new.db")
