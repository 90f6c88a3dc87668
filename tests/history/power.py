"""Power cuts. The sidecar is killed, and its files are rebuilt as a disk might have kept them.

All that was synced stays. Of the rest, any sector may have reached the disk or not, and so may the folder's latest
names. A write that `power.c` does not see is always lost, so a gap in it fails the trial and cannot pass it.
"""

import ctypes
import functools
import os
import signal
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.history import workload
from tests.history.sidecars import PatchedSidecar
from tests.history.trial import Trial

WRITE, TRUNCATE, SYNC, NAME, SYNC_FOLDER = range(5)
HEAD = struct.Struct("4Q")
SECTOR = 512


def run_again_under_the_shim():
    """A library can be preloaded only when a process starts. Returns if this one has it."""
    if hasattr(ctypes.CDLL(None), "power_watch"):
        return
    with tempfile.TemporaryDirectory() as folder:
        shim = f"{folder}/power.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, Path(__file__).with_suffix(".c"), "-ldl"], check=True)
        sys.exit(
            subprocess.run([sys.executable, *sys.orig_argv[1:]], env={**os.environ, "LD_PRELOAD": shim}).returncode
        )


def _watch(disk, log):
    ctypes.CDLL(None).power_watch(bytes(disk), bytes(log))


class PowerTrial(Trial):
    async def _sidecars(self, folder, stack):
        self._disk, self._log = folder.resolve() / "disk", folder / "writes"
        self._disk.mkdir()
        return [PatchedSidecar(folder, store=self._disk / "outrider.db", config=workload.CONFIG)]

    def _schedule(self):
        return [self.cut_power] * self.kills

    def _next_life(self):
        self._at_start = {path.stat().st_ino: path.read_bytes() for path in self._disk.iterdir()}
        return (functools.partial(_watch, self._disk, self._log), *super()._next_life())

    async def cut_power(self, sidecar, link):
        sidecar.stop(signal.SIGKILL)
        link.cut()
        latest_names = {path.name: path.stat().st_ino for path in self._disk.iterdir()}
        synced_names, files, unsynced = _replay(self._log.read_bytes(), self._at_start)
        share_kept = self._random.choice((0, 0, 0.5, 0.95))
        for inode, changes in unsynced.items():
            for change in (piece for whole in changes for piece in _sectors(*whole)):
                is_kept = self._random.random() < share_kept
                self.faults["sectors lost"] += not is_kept
                if is_kept:
                    _apply(files[inode], *change)
        for path in self._disk.iterdir():
            path.unlink()
        for name, inode in self._random.choice((synced_names, latest_names)).items():
            (self._disk / name).write_bytes(files[inode])
        await self._start(sidecar)


def _replay(log, at_start):
    """The names and contents that are safe on the disk, and each file's changes since it was last synced."""
    files = defaultdict(bytearray, {inode: bytearray(content) for inode, content in at_start.items()})
    unsynced, names, listed, place = defaultdict(list), {}, {}, 0
    while place + HEAD.size <= len(log):
        kind, inode, offset, size = HEAD.unpack_from(log, place)
        place += HEAD.size + size
        data = log[place - size : place]
        if kind == NAME:
            listed[data.decode()] = inode
        elif kind == SYNC_FOLDER:
            names, listed = listed, {}
        elif kind == SYNC:
            for change in unsynced.pop(inode, ()):
                _apply(files[inode], *change)
        else:
            unsynced[inode].append((kind, offset, data))
    return names, files, unsynced


def _sectors(kind, offset, data):
    while len(data) > (room := SECTOR - offset % SECTOR):
        yield kind, offset, data[:room]
        offset, data = offset + room, data[room:]
    yield kind, offset, data


def _apply(file, kind, offset, data):
    file.extend(bytes(max(offset - len(file), 0)))
    file[offset : None if kind == TRUNCATE else offset + len(data)] = data
