"""A SQLite store's whole contents, out and in."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from msgspec.structs import astuple
from xxhash import xxh3_64_digest

from outrider_core.state.events import joined
from outrider_server.errors import StartupError, StoreError
from outrider_server.stores.base import ArchiveRow, Chunk, Journalled, Piece, SpaceStart, pieces_of
from outrider_server.stores.integrity import whole_task
from outrider_server.stores.sqlite.layout import RECORDS, SEQUENCE_BITS, STATUS, WITH_AMENDMENTS, check_format, load
from outrider_server.stores.usage import COLUMNS, UsageRow

_FIRST_FORMAT = "status, 0.0, checksum, records, NULL, NULL FROM archive"


class SqliteSnapshot:
    """One read transaction. The connection is read-only, since a second that writes or checkpoints can corrupt."""

    def __init__(self, path: Path) -> None:
        self._path = path = path.expanduser().resolve()
        if not path.is_file():
            raise StartupError(f"there is no store at {path}")
        try:
            self._db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
        except sqlite3.Error as error:
            raise StartupError(f"cannot read the store {path}: {error}") from None
        try:
            self._db.execute("BEGIN")
            check_format(self._db)
            (self._format,) = self._db.execute("PRAGMA user_version").fetchone()
            self._spaces = self._db.execute("SELECT id, name FROM spaces ORDER BY id").fetchall()
        except (sqlite3.Error, StoreError) as error:
            self._db.close()
            raise StartupError(f"cannot read the store {path}: {error}") from None

    async def pieces(self) -> AsyncIterator[Piece]:
        try:
            for space_id, name in self._spaces:
                for piece in self._pieces_of(space_id, name):
                    yield piece
            for row in self._db.execute(f"SELECT {COLUMNS} FROM usage") if self._format > 1 else ():
                yield UsageRow(*row)
        except sqlite3.Error as error:
            raise StoreError(f"the store {self._path} failed: {error}") from error

    def _pieces_of(self, space_id: int, name: str) -> Iterator[Piece]:
        location = str(self._path)
        yield from pieces_of(name, load(self._db, location, name))
        # A backup may be taken before the store is migrated.
        columns = f"{STATUS}, due, {RECORDS} FROM {WITH_AMENDMENTS}" if self._format > 1 else _FIRST_FORMAT
        query = f"SELECT task, number, ended_at, {columns} WHERE space = ? ORDER BY number"
        for task, number, ended_at, status, due, *stored in self._db.execute(query, (space_id,)):  # a row at a time
            yield ArchiveRow(task, number, ended_at, status, joined(*whole_task(location, task, stored)), due)

    async def close(self) -> None:
        self._db.close()


async def replace(db: sqlite3.Connection, pieces: AsyncIterator[Piece]) -> None:
    db.execute("BEGIN IMMEDIATE")
    try:
        for table in ("archive", "amendments", "chunks", "journal", "spaces", "dropped", "usage"):
            db.execute(f"DELETE FROM {table}")
        space_id = checkpointed = parts = 0
        async for piece in pieces:
            match piece:
                case SpaceStart(name, position, unscrubbed):
                    space_id, checkpointed, parts = space_id + 1, position.sequence, 0
                    db.execute(
                        "INSERT INTO spaces VALUES (?, ?, ?, ?, ?, 0, ?)", (space_id, name, *position, unscrubbed)
                    )
                case Chunk(records):
                    chunk = (space_id, checkpointed, parts, xxh3_64_digest(records), records)
                    db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", chunk)
                    parts += 1
                    db.execute("UPDATE spaces SET parts = ? WHERE id = ?", (parts, space_id))
                case Journalled((sequence, revision, clock), events):
                    commit = ((space_id << SEQUENCE_BITS) + sequence, revision, clock, xxh3_64_digest(events), events)
                    db.execute("INSERT INTO journal VALUES (?, ?, ?, ?, ?)", commit)
                case ArchiveRow(task, number, ended_at, status, records, due):
                    row = (space_id, task, number, ended_at, status, xxh3_64_digest(records), records, due)
                    db.execute("INSERT INTO archive VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
                case UsageRow():
                    db.execute("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(piece))
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
