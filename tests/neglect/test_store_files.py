import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from outrider import Client, Refused, Unavailable
from outrider_server.stores.sqlite import layout, store
from tests.faults.probes import MIB, is_serving
from tests.history.sidecars import PatchedSidecar, Refusal
from tests.support import eventually

FIRST_FORMAT = Path(__file__).parents[1] / "format/v1/store.sqlite"


def remove_all(path):
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()


def remove_the_log(path):
    Path(f"{path}-wal").unlink()


def move_away(path):
    path.rename(path.with_name("moved.db"))


def move_another_over_it(path):
    shutil.copyfile(FIRST_FORMAT, path.with_name("other.db")).replace(path)


def copy_another_over_it(path):
    shutil.copyfile(FIRST_FORMAT, path)


@pytest.mark.parametrize(
    "accident", [remove_all, remove_the_log, move_away, move_another_over_it, copy_another_over_it]
)
def test_no_write_is_acknowledged_once_the_files_are_not_the_stores_own(start, accident):
    sidecar = start()
    sidecar.client.board.put("before", 1)
    accident(sidecar.store)
    with Client(sidecar.address, timeout=0.5) as client:
        for key in "ab":
            with pytest.raises(Unavailable, match="restart the sidecar"):
                client.board.put(key, 1)
    assert not is_serving(sidecar)
    assert str(sidecar.store) in sidecar.log


def test_an_idle_sidecar_notices_too(start):
    remove_all((sidecar := start()).store)
    eventually(lambda: not is_serving(sidecar))


def test_removing_the_lock_file_lets_no_second_sidecar_in(start):
    sidecar = start()
    Path(f"{sidecar.store}.lock").unlink()
    sidecar.client.board.put("k", 1)
    with pytest.raises(Refusal, match="in use by another sidecar"):
        PatchedSidecar(sidecar.folder, "second").start()


def size_of(folder):
    return sum(file.stat().st_size for file in Path(folder).glob("outrider.db*"))


def small_disk():
    usage = shutil.disk_usage
    shutil.disk_usage = lambda folder: usage(folder)._replace(
        free=store.FREE_SPACE_RESERVE + 24 * MIB - size_of(folder)
    )


def test_a_store_that_filled_its_disk_works_again_and_shrinks_once_retention_has_made_room(start):
    sidecar = start("limits: {retention: 3s, history_versions: 0}", small_disk)

    def one_more_task():
        try:
            task = sidecar.client.open_task()
        except Refused:
            return False
        try:
            task.board.put("k", bytes(MIB))
        except Refused:
            return False
        finally:
            task.finish()
        return True

    eventually(lambda: not one_more_task())
    assert "disk has room for" in eventually(lambda: "nearly full" in sidecar.log and sidecar.log)
    full = size_of(sidecar.folder)
    eventually(lambda: size_of(sidecar.folder) < full - 8 * MIB)
    eventually(one_more_task)


def killed_while_migrating():
    configure = layout.configure

    def until_the_last_table(db):
        configure(db)
        db.set_trace_callback(lambda sql: "CREATE TABLE usage" in sql and signal.raise_signal(signal.SIGKILL))

    layout.configure = until_the_last_table


def test_a_kill_in_a_migration_leaves_the_old_format_whole(start, tmp_path):
    path = shutil.copyfile(FIRST_FORMAT, tmp_path / "old.db")
    with pytest.raises(EOFError):
        start("", killed_while_migrating, store=path)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        assert not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'amendments'").fetchone()
    assert start(store=path).client.task("old-work").board.get("draft").value == "đủ 够"
