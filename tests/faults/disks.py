"""Patches that make a sidecar's disk misbehave for as long as a test says so."""

import asyncio
import contextlib
import shutil
from pathlib import Path

from outrider_server.errors import StoreError
from outrider_server.runtime import runner, upkeep
from outrider_server.stores.sqlite.store import SqliteStore


@contextlib.contextmanager
def fault(sidecar, name):
    (flag := sidecar.store.with_name(name)).touch()
    yield
    flag.unlink()


def _has(store, name):
    return Path(store._location).with_name(name).exists()


def faulty_disk():
    append, load, disk_usage = SqliteStore.append, SqliteStore.load, shutil.disk_usage

    async def faulty_append(store, *arguments):
        while _has(store, "hangs"):
            await asyncio.sleep(0.01)
        if not _has(store, "fails"):
            await append(store, *arguments)
        if _has(store, "fails") or _has(store, "fails after landing"):
            raise StoreError("disk I/O error")

    async def faulty_load(store, space):
        if _has(store, "unreadable"):
            raise StoreError("disk I/O error")
        return await load(store, space)

    def faulty_usage(folder):
        return disk_usage(folder)._replace(free=1024) if (folder / "nearly full").exists() else disk_usage(folder)

    SqliteStore.append, SqliteStore.load, shutil.disk_usage = faulty_append, faulty_load, faulty_usage
    upkeep.UPKEEP_SECONDS = 0.05


def quick_to_notice_a_stall():
    runner.PULSE_SECONDS, runner.STALL_SECONDS = 0.05, 0.1


def blind_to_stalls():
    runner.STALL_SECONDS = 3600
