"""Copying a store into a fresh file while it is being served. Nothing that was deleted before reaches the copy.

`VACUUM` would hold up every commit until it was done, and `secure_delete` would tax every checkpoint and still miss the
copies that moving a row leaves in a page. So rows are copied a few at a time, while triggers note those that change.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from outrider_server.stores.sqlite import layout
from outrider_server.stores.sqlite.upkeep import BULK, STEP_ROWS, one_step

_SMALL_ROW_BYTES = 256


def path_of_copy(path: Path) -> Path:
    """It is beside the store, since it takes the store's place by a rename."""
    return path.with_name(f"{path.name}.rebuilding")


class Rebuild:
    """Call `step` until it returns False, then `finish` with no change in between, and in any case `end`."""

    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self.copy = path_of_copy(path)
        self._db, self._mode = db, path.stat().st_mode
        self._tables: list[str] = []
        self._steps = self._copy_all()

    def step(self) -> bool:
        return next(self._steps, False) or self._catch_up()

    def _copy_all(self) -> Iterator[bool]:
        db = self._db
        self._begin()
        for table, last in [(it, db.execute(f"SELECT max(rowid) FROM main.{it}").fetchone()[0]) for it in self._tables]:
            query = f"""SELECT rowid, {_size(table)} FROM main.{table}
                WHERE rowid > ? AND rowid <= ? ORDER BY rowid LIMIT {16 * STEP_ROWS}"""
            after = 0
            while rows := one_step(db.execute(query, (after, last))):
                db.execute(self._copying(table, "rowid > ? AND rowid <= ?"), (after, after := rows[-1][0]))
                yield True

    def _begin(self) -> None:
        db = self._db
        self.copy.unlink(missing_ok=True)
        self.copy.touch(0o600)
        self.copy.chmod(self._mode)
        with closing(sqlite3.connect(self.copy, isolation_level=None)) as copy:
            copy.execute("PRAGMA auto_vacuum = INCREMENTAL")
            layout.migrate(copy)
            copy.execute("DELETE FROM store")
        db.execute("ATTACH ? AS copy", (str(self.copy),))
        self._tables = [name for (name,) in db.execute("SELECT name FROM copy.sqlite_master WHERE type = 'table'")]
        # Each step is synced, so that no large sync is left for the end. A copy that is cut short is never used.
        db.executescript(
            "PRAGMA copy.journal_mode = OFF; PRAGMA copy.synchronous = FULL; PRAGMA recursive_triggers = ON;"
            "CREATE TEMP TABLE changed (name TEXT, id INTEGER)"
        )
        for table in self._tables:
            for change, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")):
                noting = f"INSERT INTO changed VALUES ('{table}', {row}.rowid)"
                db.execute(
                    f"CREATE TEMP TRIGGER on_{change}_{table} AFTER {change} ON main.{table} BEGIN {noting}; END"
                )

    def _copying(self, table: str, condition: str) -> str:
        columns = ", ".join(row[1] for row in self._db.execute(f"PRAGMA copy.table_info({table})"))
        columns = columns if columns.startswith("id,") or columns == "id" else f"rowid, {columns}"
        return f"REPLACE INTO copy.{table} ({columns}) SELECT {columns} FROM main.{table} WHERE {condition}"

    def _catch_up(self) -> bool:
        """Copies some of the rows that have changed, and says whether any are left."""
        db = self._db
        noted = db.execute(f"SELECT rowid, name, id FROM changed ORDER BY rowid LIMIT {16 * STEP_ROWS}").fetchall()
        sizes = (
            db.execute(f"SELECT {_size(name)} FROM main.{name} WHERE rowid = ?", (id,)).fetchone()
            for _, name, id in noted
        )
        if not (rows := one_step((*note, *(size or (0,))) for note, size in zip(noted, sizes, strict=True))):
            return False
        db.execute("BEGIN")
        try:
            for table in self._tables:
                ids = [(id,) for id in {id for _, name, id, _ in rows if name == table}]
                db.executemany(f"DELETE FROM copy.{table} WHERE rowid = ?", ids)
                db.executemany(self._copying(table, "rowid = ?"), ids)
            db.execute("DELETE FROM changed WHERE rowid <= ?", rows[-1][:1])
            db.execute("COMMIT")
        finally:
            if db.in_transaction:
                db.execute("ROLLBACK")
        return db.execute("SELECT 1 FROM changed").fetchone() is not None

    def finish(self) -> bool:
        """Folds the log into the old file and removes it. False while a backup or a query has the store open."""
        db = self._db
        (patience,) = db.execute("PRAGMA busy_timeout").fetchone()
        db.execute("PRAGMA busy_timeout = 0")  # waiting here would hold up every commit
        try:
            # With no journal, none can outlive a power cut and be applied to the file that takes this one's place.
            return bool(db.execute("PRAGMA main.journal_mode = OFF").fetchone()[0] == "off")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return False
        finally:
            db.execute(f"PRAGMA busy_timeout = {patience}")

    def end(self) -> None:
        """For a rebuild that did not finish. Closing the connection does the same for one that did."""
        db = self._db
        for (trigger,) in db.execute("SELECT name FROM temp.sqlite_master WHERE type = 'trigger'").fetchall():
            db.execute(f"DROP TRIGGER temp.{trigger}")
        db.execute("DROP TABLE IF EXISTS temp.changed")
        if self._tables:
            db.execute("DETACH copy")
        self.copy.unlink(missing_ok=True)


def _size(table: str) -> str:
    return f"length({BULK[table]}) + {_SMALL_ROW_BYTES}" if table in BULK else str(4 * _SMALL_ROW_BYTES)
