"""The last commit, noted outside the database.

SQLite takes a missing or damaged write-ahead log for one that ends early, and opens as if those commits had never
been. The note is written after each commit and never synced, so it may lag behind the store but is never ahead.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from outrider_server.errors import StoreError
from outrider_server.stores.sqlite.layout import SEQUENCE_BITS, check_format


class Watermark:
    """A journal row's id, kept in the store's lock file."""

    def __init__(self, lock_path: str) -> None:
        self._path = lock_path
        self._file = os.open(lock_path, os.O_RDWR)

    def note(self, row_id: int) -> None:
        try:  # noqa: SIM105 (this runs with every commit)
            os.pwrite(self._file, b"%020d\n" % row_id, 0)
        except OSError:
            pass  # the commit stands, and a note that lags is harmless

    def clear(self) -> None:
        """For before the noted commit is deleted. It is synced, or after a power cut that commit would seem lost."""
        self.note(0)
        os.fsync(self._file)

    def check(self, store: Path) -> None:
        """Raises unless the store holds all that it did. With the store and its log both gone, it starts afresh."""
        noted, log = os.pread(self._file, 20, 0), Path(f"{store}-wal")
        if not store.exists():
            if log.exists() and log.stat().st_size:
                raise StoreError(f"it is missing, but its log {log} is not; restore it, or delete the log too")
            os.ftruncate(self._file, 0)
        elif noted and store.stat().st_size < 2:  # SQLite takes such a file for a new database
            raise StoreError("it is empty, but it has held data; restore it, or delete it to start afresh")
        elif noted.isdigit() and int(noted) and not _holds(store, int(noted)):
            raise StoreError(
                f"it has lost acknowledged commits: {log} is missing or damaged, or the store is an older copy; "
                f"restore it from a backup, or delete {self._path} to go on with what is left"
            )

    def close(self) -> None:
        if self._file >= 0:
            os.close(self._file)
            self._file = -1


def _holds(store: Path, row_id: int) -> bool:
    # Read-only, since closing any other connection would delete what is left of the log.
    # A file that was cut off while its log was being turned on has a journal instead, which must be rolled back.
    mode = "rw" if Path(f"{store}-journal").exists() else "ro"
    with closing(sqlite3.connect(f"{store.as_uri()}?mode={mode}", uri=True)) as db:
        check_format(db)
        in_journal = "SELECT 1 FROM journal WHERE id = ?"
        in_checkpoint = "SELECT 1 FROM spaces WHERE id = ? AND sequence >= ?"
        place = divmod(row_id, 1 << SEQUENCE_BITS)
        return bool(db.execute(in_journal, (row_id,)).fetchone() or db.execute(in_checkpoint, place).fetchone())
