"""The default store: one SQLite file in WAL mode with `synchronous=FULL`, one connection, one process."""

import asyncio
import shutil
import sqlite3
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

from xxhash import xxh3_64_digest

from outrider_core.space import Commit
from outrider_core.state.events import FORMAT_VERSION
from outrider_server.errors import StartupError, StoreError
from outrider_server.filelock import lock_beside
from outrider_server.stores.base import Position, Stored

Result = TypeVar("Result")

APPLICATION_ID = 0x4F555452  # "OUTR"
# On a full disk even deleting fails, so growth stops this far short of it.
FREE_SPACE_RESERVE = 64 * 1024 * 1024
# A hop to a thread costs as much as a commit on a fast disk, so commits this quick and small stay on the loop.
QUICK_SECONDS = 0.002
SMALL_BYTES = 256 * 1024
# A journal row's id is its space's, then this many bits of sequence: one B-tree to write, and no index.
SEQUENCE_BITS = 40

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE spaces (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
    sequence INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL DEFAULT 0, clock REAL NOT NULL DEFAULT 0,
    parts INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE journal (
    id INTEGER PRIMARY KEY, revision INTEGER NOT NULL, clock REAL NOT NULL, checksum BLOB NOT NULL, events BLOB NOT NULL
);
CREATE TABLE chunks (
    space INTEGER, sequence INTEGER, part INTEGER, checksum BLOB NOT NULL, records BLOB NOT NULL,
    PRIMARY KEY (space, sequence, part)
);
CREATE TABLE archive (
    space INTEGER, task TEXT, number INTEGER NOT NULL, ended_at REAL NOT NULL, status BLOB NOT NULL,
    checksum BLOB NOT NULL, records BLOB NOT NULL,
    PRIMARY KEY (space, task)
);
CREATE INDEX archive_by_number ON archive (space, number);
CREATE INDEX archive_by_end ON archive (ended_at);
COMMIT;
"""


class SqliteStore:
    durable = True

    def __init__(self, db: sqlite3.Connection, location: str, lock: BinaryIO | None = None) -> None:
        self._db = db
        self._location = location
        self._lock = lock
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "store")
        self._commit_seconds = 0.0
        self._check_format()
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = OFF")
        if not db.execute("SELECT 1 FROM sqlite_schema").fetchone():
            db.executescript(SCHEMA)
        self._ids: dict[str, int] = dict(db.execute("SELECT name, id FROM spaces"))

    @classmethod
    def open(cls, path: Path) -> Self:
        path = path.expanduser().resolve()
        lock = lock_beside(path)
        try:
            # SQLite takes an empty file for a new database. The lock file remembers that this one was not new.
            if lock.tell() and path.exists() and not path.stat().st_size:
                raise StoreError("it is empty, but it has held data; restore it, or delete it to start afresh")
            store = cls(sqlite3.connect(path, isolation_level=None, check_same_thread=False), str(path), lock)
            if not lock.tell():
                store._db.execute("PRAGMA wal_checkpoint")
                lock.write(b"in use\n")
        except (sqlite3.Error, OSError, StoreError) as error:
            lock.close()
            raise StartupError(f"cannot open the store {path}: {error}") from None
        return store

    def _check_format(self) -> None:
        (owner,), (version,) = (
            self._db.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version")
        )
        if owner != APPLICATION_ID and self._db.execute("SELECT 1 FROM sqlite_schema").fetchone():
            raise StoreError("it is another program's database")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"it is in format {version}, and this release reads up to {FORMAT_VERSION}; upgrade Outrider"
            )

    async def _run(self, work: Callable[..., Result], *arguments: Any, on_loop: bool = False) -> Result:
        async with self._turn:
            try:
                if on_loop:
                    return work(*arguments)
                running = asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
                try:
                    return await asyncio.shield(running)
                except asyncio.CancelledError:
                    await asyncio.wait([running])  # the connection is not free until the thread is done with it
                    raise
            except sqlite3.Error as error:
                raise StoreError(f"the store {self._location} failed: {error}") from error

    def _transaction(self, work: Callable[..., Result], *arguments: Any) -> Result:
        known = len(self._ids)
        self._db.execute("BEGIN IMMEDIATE")
        try:
            result = work(*arguments)
            self._db.execute("COMMIT")
        except BaseException:
            if len(self._ids) > known:
                self._ids.popitem()
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")
            raise
        return result

    def _id(self, space: str) -> int:
        """Only inside a transaction, since the first write to a space adds its row."""
        if space not in self._ids:
            self._ids[space] = self._db.execute("INSERT INTO spaces (name) VALUES (?)", (space,)).lastrowid or 0
        return self._ids[space]

    def _verified(self, what: str, checksum: bytes, data: bytes) -> bytes:
        if not isinstance(data, bytes) or xxh3_64_digest(data) != checksum:
            raise self._corrupt(f"{what} fails its checksum")
        return data

    def _corrupt(self, cause: str) -> StoreError:
        return StoreError(f"the store {self._location} is corrupt: {cause}; restore it from a backup")

    async def spaces(self) -> list[str]:
        return list(self._ids)

    async def load(self, space: str) -> Stored:
        return await self._run(self._load, space)

    def _load(self, space: str) -> Stored:
        row = self._db.execute(
            "SELECT id, sequence, revision, clock, parts FROM spaces WHERE name = ?", (space,)
        ).fetchone()
        if row is None:
            return Stored(Position(0, 0, 0.0), [], [])
        space_id, checkpointed, parts = row[0], Position(*row[1:4]), row[4]
        self._ids[space] = space_id
        query = "SELECT checksum, records FROM chunks WHERE space = ? AND sequence = ? AND part < ? ORDER BY part"
        found = self._db.execute(query, (space_id, checkpointed.sequence, parts))
        chunks = [self._verified(f"the checkpoint of space {space!r}", *chunk) for chunk in found]
        if len(chunks) != parts:
            raise self._corrupt(f"the checkpoint of space {space!r} has {len(chunks)} of its {parts} parts")
        base, journal = space_id << SEQUENCE_BITS, []
        query = "SELECT id - ?1, revision, clock, checksum, events FROM journal WHERE id > ?2 AND id < ?3 ORDER BY id"
        commits = self._db.execute(query, (base, base + checkpointed.sequence, base + (1 << SEQUENCE_BITS)))
        for expected, (sequence, revision, clock, checksum, events) in enumerate(commits, checkpointed.sequence + 1):
            if sequence != expected:
                raise self._corrupt(f"commit {expected} of space {space!r} is missing")
            events = self._verified(f"commit {sequence} of space {space!r}", checksum, events)
            journal.append((Position(sequence, revision, clock), events))
        return Stored(checkpointed, chunks, journal)

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        size = len(commit.events) + sum(len(row.records or b"") for row in commit.archived)
        on_loop = self._commit_seconds < QUICK_SECONDS and size < SMALL_BYTES
        await self._run(self._timed_append, space, sequence, commit, on_loop=on_loop)

    def _timed_append(self, space: str, sequence: int, commit: Commit) -> None:
        started = time.perf_counter()
        if commit.archived or space not in self._ids:
            self._transaction(self._append, space, sequence, commit)
        else:
            self._append(space, sequence, commit)  # one statement is a transaction by itself
        self._commit_seconds += (time.perf_counter() - started - self._commit_seconds) / 8

    def _append(self, space: str, sequence: int, commit: Commit) -> None:
        row_id = (self._id(space) << SEQUENCE_BITS) + sequence
        row = (row_id, commit.revision, commit.clock, xxh3_64_digest(commit.events), commit.events)
        self._db.execute("INSERT INTO journal VALUES (?, ?, ?, ?, ?)", row)
        self._archive(space, commit)

    def _archive(self, space: str, commit: Commit) -> None:
        for task_id, number, ended_at, status, records in commit.archived:
            if records is None:
                self._db.execute("DELETE FROM archive WHERE space = ? AND task = ?", (self._id(space), task_id))
            else:
                row = (self._id(space), task_id, number, ended_at, status, xxh3_64_digest(records), records)
                self._db.execute("REPLACE INTO archive VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    async def write_chunk(self, space: str, sequence: int, part: int, chunk: bytes) -> None:
        row = (self._ids[space], sequence, part, xxh3_64_digest(chunk), chunk)
        await self._run(self._change, "REPLACE INTO chunks VALUES (?, ?, ?, ?, ?)", row)

    async def finish_checkpoint(self, space: str, position: Position, parts: int) -> None:
        statement = "UPDATE spaces SET sequence = ?, revision = ?, clock = ?, parts = ? WHERE id = ?"
        await self._run(self._change, statement, (*position, parts, self._ids[space]))

    async def prune(self, space: str) -> bool:
        checkpointed = "(SELECT sequence FROM spaces WHERE id = ?1)"
        for table, replaced, rows in (
            ("chunks", f"space = ?1 AND sequence < {checkpointed}", 4),
            ("journal", f"id BETWEEN ?1 << {SEQUENCE_BITS} AND (?1 << {SEQUENCE_BITS}) + {checkpointed}", 128),
        ):
            statement = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE {replaced} LIMIT {rows})"
            if await self._run(self._change, statement, (self._ids[space],)):
                return True
        return False

    async def forget_archived(self, ended_before: float) -> bool:
        statement = "DELETE FROM archive WHERE rowid IN (SELECT rowid FROM archive WHERE ended_at < ? LIMIT 64)"
        return await self._run(self._change, statement, (ended_before,)) > 0

    def _change(self, statement: str, values: tuple[object, ...]) -> int:
        return self._db.execute(statement, values).rowcount

    async def look_up(self, space: str, task_ids: Collection[str]) -> dict[str, bytes | None]:
        return await self._run(self._look_up, space, task_ids, on_loop=self._commit_seconds < QUICK_SECONDS)

    def _look_up(self, space: str, task_ids: Collection[str]) -> dict[str, bytes | None]:
        query = "SELECT checksum, records FROM archive WHERE space = ? AND task = ?"
        rows = {task_id: self._db.execute(query, (self._ids.get(space), task_id)).fetchone() for task_id in task_ids}
        return {task_id: row and self._verified(f"archived task {task_id!r}", *row) for task_id, row in rows.items()}

    async def browse(self, space: str, before_number: int, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT number, status FROM archive WHERE space = ? AND number < ? ORDER BY number DESC LIMIT ?"
        return await self._run(lambda: self._db.execute(query, (self._ids.get(space), before_number, limit)).fetchall())

    def is_full(self) -> bool:
        return shutil.disk_usage(Path(self._location).parent).free < FREE_SPACE_RESERVE

    async def close(self) -> None:
        await self._run(self._db.close)
        self._thread.shutdown()
        if self._lock:
            self._lock.close()
