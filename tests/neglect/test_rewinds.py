"""The store goes back in time, or the clock jumps, while agents live on."""

import shutil
import signal
import time

import pytest

from outrider import BudgetExceeded, Conflict, Refused
from outrider_core.settings import DAY
from tests.limits.plain import PlainCaller
from tests.support import eventually, run_cli


def copy_of_the_files(sidecar, _):
    sidecar.stop(signal.SIGTERM)
    shutil.copyfile(sidecar.store, copy := sidecar.folder / "copy")
    sidecar.start()
    yield
    for file in sidecar.folder.glob("outrider.db*"):
        file.unlink()
    copy.replace(sidecar.store)


def backup(sidecar, _):
    run_cli("backup", copy := sidecar.folder / "copy", "--store", sidecar.store, check=True)
    yield
    run_cli("restore", copy, "--store", sidecar.store, "--replace", check=True)


def lagging_standby(sidecar, postgres):
    name = sidecar.store.partition("?")[0].rpartition("/")[2]
    sidecar.stop(signal.SIGTERM)
    postgres.sql(f"CREATE DATABASE {name}_behind TEMPLATE {name}")
    sidecar.start()
    yield
    postgres.sql(f"DROP DATABASE {name} WITH (FORCE)")
    postgres.sql(f"ALTER DATABASE {name}_behind RENAME TO {name}")


@pytest.mark.parametrize("rewind", [copy_of_the_files, backup, lagging_standby])
def test_after_a_rewind_no_version_or_token_is_given_out_again(start, rewind, request):
    postgres = request.getfixturevalue("postgres") if rewind is lagging_standby else None
    sidecar = start(store=postgres and postgres.new_database())
    board = sidecar.client.board
    surviving_version = board.put("kept", 1).version
    with PlainCaller(sidecar.address) as call:
        surviving_token = call.acquire_lock(key="kept", ttl_seconds=600).token
    next(steps := rewind(sidecar, postgres))
    lost_version = board.put("k", "old").version
    with PlainCaller(sidecar.address) as call:
        lost_token = call.acquire_lock(key="k", agent="old", ttl_seconds=600).token
    if not postgres:  # a database fails over beneath a sidecar that goes on running
        sidecar.stop()
    next(steps, None)
    if not postgres:
        sidecar.start()

    version = eventually(lambda: board.get("k") is None) and board.put("k", "new").version
    with pytest.raises(Conflict):
        board.put("k", "overwritten", if_version=lost_version)
    with PlainCaller(sidecar.address) as call:
        token = call.acquire_lock(key="k", agent="new", ttl_seconds=600).token
        assert lost_version < lost_token < version < token < 2**53
        stale = call.put(key="k", json="0", overwrite=True, fences=[{"key": "k", "token": lost_token}])
        assert stale.HasField("refusal")
        call.release_lock(key="k", token=lost_token)
        assert {lease.key: lease.token for lease in board.locks()} == {"k": token, "kept": surviving_token}
        fences = [{"key": "kept", "token": surviving_token}]
        assert not call.put(key="kept", json="2", if_version=surviving_version, fences=fences).HasField("refusal")


@pytest.mark.parametrize("days", [-400, 40, 400_000])
def test_numbers_only_grow_and_stay_exact_whatever_the_clock_says(start, days):
    sidecar, versions = start(), []
    for ahead in (0, days * DAY, 0):
        sidecar.set_clock(ahead)
        sidecar.restart()
        versions.append(sidecar.client.board.put("k", 1, overwrite=True).version)
    assert versions[0] < versions[1] < versions[2] < 2**53


@pytest.mark.parametrize("at_start", [False, True], ids=["while serving", "at its start"])
def test_a_clock_that_is_ahead_deletes_nothing(start, either_store, at_start):
    sidecar = start(store=either_store)
    (task := sidecar.client.open_task()).finish({"kept": True})
    time.sleep(0.3)
    if at_start:
        sidecar.stop(signal.SIGTERM)
    sidecar.set_clock(40 * DAY)
    if at_start:
        sidecar.start()
    eventually(lambda: "deletion keeps to the store's" in sidecar.log)
    time.sleep(0.3)
    assert task.result() == {"kept": True}


def test_deletion_is_logged(start):
    sidecar = start("limits: {retention: 200ms}")
    (task := sidecar.client.open_task()).finish()
    eventually(lambda: "deleted 1 finished tasks of space 'default'" in sidecar.log)
    with pytest.raises(Refused):
        task.status()


def test_a_budget_is_neither_stuck_nor_wiped_by_a_clock_that_jumps_and_comes_back(start):
    sidecar = start('space_budgets: {"*": {per: day, max_tokens: 1000}}')
    noon = DAY / 2 - time.time() % DAY
    sidecar.set_clock(noon)
    coder = sidecar.client.open_task().agent("coder")
    coder.charge(600)
    sidecar.set_clock(noon + 40 * DAY)
    coder.charge(300)
    sidecar.set_clock(noon)
    with pytest.raises(BudgetExceeded):
        coder.charge(200)
    sidecar.set_clock(noon + DAY)
    assert coder.charge(1000).tokens == 1000
