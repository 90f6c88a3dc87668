"""Holding a store's files, and noticing when they have been removed, replaced or overwritten.

SQLite goes on writing to a file that has lost its name, and every such commit would be lost at the next start.
"""

import os
from pathlib import Path

from outrider_server.errors import StartupError, StoreError
from outrider_server.filelock import lock_beside
from outrider_server.stores.sqlite.watermark import Watermark


class Displaced(StoreError):
    """The files at the store's path are no longer the ones that are open."""


class StoreFiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._names = str(path), f"{path}-wal"
        self._take_lock()

    def _take_lock(self) -> None:
        self._lock = lock_beside(self.path)
        self._lock_inode = os.fstat(self._lock.fileno()).st_ino
        self.watermark = Watermark(self._lock.name)

    @property
    def is_new(self) -> bool:
        return not os.fstat(self._lock.fileno()).st_size

    def adopt(self) -> None:
        """Takes the files that are there now for the store's own."""
        store, log = map(os.stat, self._names)
        self._inodes, self._content = (store.st_ino, log.st_ino), (store.st_size, store.st_mtime_ns)

    def require_unchanged(self) -> None:
        """For before an operation. Only an operation writes to the file, so any other change is another program's."""
        now = _stat(self._names[0])
        if now and now.st_ino == self._inodes[0] and (now.st_size, now.st_mtime_ns) != self._content:
            raise StoreError(f"another program has written to the store {self.path}; restart the sidecar")

    def require_in_place(self) -> None:
        """For after an operation, and before it is acknowledged."""
        self._keep_lock()
        store, log = map(_stat, self._names)
        for name, now, inode in zip(self._names, (store, log), self._inodes, strict=True):
            if now is None or now.st_ino != inode:
                what = "replaced" if now else "removed or moved"
                raise Displaced(f"the store's file {name} was {what} while it was being served; restart the sidecar")
        assert store
        self._content = store.st_size, store.st_mtime_ns

    def _keep_lock(self) -> None:
        """Without its lock file, a second sidecar could start on the store."""
        if (now := _stat(self._lock.name)) is None or now.st_ino != self._lock_inode:
            old_lock, old_watermark = self._lock, self.watermark
            try:
                self._take_lock()
            except (StartupError, OSError) as error:
                raise StoreError(f"the store's lock file was removed or replaced, and {error}") from None
            old_watermark.close()
            old_lock.close()

    def close(self) -> None:
        self.watermark.close()
        self._lock.close()


def _stat(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)
    except OSError:
        return None
