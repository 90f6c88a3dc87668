import asyncio
import os
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

from xxhash import xxh3_64_digest

from outrider_core.engine.space import Commit
from outrider_server.errors import StartupError, StoreError
from outrider_server.filelock import lock_beside
from outrider_server.stores.base import Piece, Position, Stored
from outrider_server.stores.integrity import verified
from outrider_server.stores.sqlite import copying, layout
from outrider_server.stores.sqlite.layout import SEQUENCE_BITS, check_format, migrate
from outrider_server.stores.sqlite.watermark import Watermark

Result = TypeVar("Result")

# On a full disk even deleting fails, so growth stops this far short of it.
FREE_SPACE_RESERVE = 64 * 1024 * 1024
# A hop to a thread costs as much as a commit on a fast disk, so commits this quick and small stay on the loop.
QUICK_SECONDS = 0.002
SMALL_BYTES = 256 * 1024
READER_POLL_SECONDS = 0.05


class SqliteStore:
    durable = True
    shared = False

    def __init__(self, db: sqlite3.Connection, location: str, lock: BinaryIO | None = None) -> None:
        self._db = db
        self._location = location
        self._lock = lock
        self._watermark: Watermark | None = None
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "store")
        self._commit_seconds = 0.0
        check_format(db)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        # Folding the log into the file stalls commits in proportion to its length, and a growing log syncs slowly.
        db.execute("PRAGMA wal_autocheckpoint = 256")
        db.execute("PRAGMA secure_delete = OFF")
        migrate(db)
        self._ids: dict[str, int] = dict(db.execute("SELECT name, id FROM spaces"))

    @classmethod
    def open(cls, path: Path, restoring: bool = False) -> Self:
        path = path.expanduser().resolve()
        with ExitStack() as undo:
            lock = undo.enter_context(lock_beside(path))
            try:
                undo.callback((watermark := Watermark(lock.name)).close)
                if not restoring:
                    watermark.check(path)
                store = cls(sqlite3.connect(path, isolation_level=None, check_same_thread=False), str(path), lock)
                if not os.fstat(lock.fileno()).st_size:
                    store._db.execute("PRAGMA wal_checkpoint")
                    watermark.note(0)
            except (sqlite3.Error, OSError, StoreError) as error:
                raise StartupError(f"cannot open the store {path}: {error}") from None
            undo.pop_all()
        store._watermark = watermark
        return store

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

    async def spaces(self) -> list[str]:
        return list(self._ids)

    async def load(self, space: str) -> Stored:
        return await self._run(self._load, space)

    def _load(self, space: str) -> Stored:
        # A commit that was reported as failed may still have added the space's row.
        self._ids.update(self._db.execute("SELECT name, id FROM spaces WHERE name = ?", (space,)))
        return layout.load(self._db, self._location, space)

    async def confirm(self, space: str) -> None:
        """The file's lock makes this process the owner of every space."""

    async def release(self, spaces: Collection[str]) -> None:
        """Nobody else could take them."""

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        size = len(commit.events) + sum(len(row.records or b"") for row in commit.archived)
        await self._run(self._timed_append, space, sequence, commit, on_loop=self._is_quick(size))

    def _is_quick(self, size: int = 0) -> bool:
        return self._commit_seconds < QUICK_SECONDS and size < SMALL_BYTES

    def _timed_append(self, space: str, sequence: int, commit: Commit) -> None:
        started = time.perf_counter()
        if commit.archived or space not in self._ids:
            self._transaction(self._append, space, sequence, commit)
        else:
            self._append(space, sequence, commit)  # one statement is a transaction by itself
        if self._watermark:
            self._watermark.note((self._ids[space] << SEQUENCE_BITS) + sequence)
        self._commit_seconds += (time.perf_counter() - started - self._commit_seconds) / 8

    def _append(self, space: str, sequence: int, commit: Commit) -> None:
        row_id = (self._id(space) << SEQUENCE_BITS) + sequence
        row = (row_id, commit.revision, commit.clock, xxh3_64_digest(commit.events), commit.events)
        self._db.execute("INSERT INTO journal VALUES (?, ?, ?, ?, ?)", row)
        if commit.archived:
            self._archive(space, commit)
            if any(task.purged for task in commit.archived):
                self._db.execute("UPDATE spaces SET unscrubbed = ? WHERE id = ?", (sequence, self._id(space)))

    def _archive(self, space: str, commit: Commit) -> None:
        for task_id, number, ended_at, status, records, _ in commit.archived:
            if records is None:
                self._db.execute("DELETE FROM archive WHERE space = ? AND task = ?", (self._id(space), task_id))
            else:
                row = (self._id(space), task_id, number, ended_at, status, xxh3_64_digest(records), records)
                self._db.execute("REPLACE INTO archive VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    async def write_chunk(self, space: str, sequence: int, part: int, chunk: bytes) -> None:
        row = (self._ids[space], sequence, part, xxh3_64_digest(chunk), chunk)
        statement = "REPLACE INTO chunks VALUES (?, ?, ?, ?, ?)"
        await self._run(self._change, statement, row, on_loop=self._is_quick(len(chunk)))

    async def finish_checkpoint(self, space: str, position: Position, parts: int) -> None:
        statement = "UPDATE spaces SET sequence = ?, revision = ?, clock = ?, parts = ? WHERE id = ?"
        await self._run(self._change, statement, (*position, parts, self._ids[space]))

    async def prune(self, space: str) -> bool:
        checkpointed = "(SELECT sequence FROM spaces WHERE id = ?1)"
        for table, replaced, rows in (
            ("chunks", f"space = ?1 AND sequence < {checkpointed}", 4),
            ("journal", f"id BETWEEN ?1 << {SEQUENCE_BITS} AND (?1 << {SEQUENCE_BITS}) + {checkpointed}", 64),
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
        return await self._run(self._look_up, space, task_ids, on_loop=self._is_quick())

    def _look_up(self, space: str, task_ids: Collection[str]) -> dict[str, bytes | None]:
        query = "SELECT checksum, records FROM archive WHERE space = ? AND task = ?"
        rows = {task_id: self._db.execute(query, (self._ids.get(space), task_id)).fetchone() for task_id in task_ids}
        return {
            task_id: row and verified(self._location, f"archived task {task_id!r}", *row)
            for task_id, row in rows.items()
        }

    async def browse(self, space: str, before_number: int, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT number, status FROM archive WHERE space = ? AND number < ? ORDER BY number DESC LIMIT ?"
        return await self._run(lambda: self._db.execute(query, (self._ids.get(space), before_number, limit)).fetchall())

    async def scrub(self, space: str, sequence: int) -> None:
        await self._run(self._rebuild)
        while not await self._run(self._empty_log):
            await asyncio.sleep(READER_POLL_SECONDS)
        statement = "UPDATE spaces SET unscrubbed = 0 WHERE name = ? AND unscrubbed <= ?"
        await self._run(self._change, statement, (space, sequence))

    def _rebuild(self) -> None:
        """`secure_delete` would tax every checkpoint, and still miss the copies that moving a row leaves in a page."""
        path = Path(self._location)
        needed, free = 2 * path.stat().st_size, shutil.disk_usage(path.parent).free
        if needed > free:
            raise StoreError(f"rewriting the store {path} needs {needed:,} free bytes, and its disk has {free:,}")
        # The working copy goes beside the store, since a container's /tmp may be small or read-only.
        folder = str(path.parent).replace("'", "''")
        self._db.execute(f"PRAGMA temp_store_directory = '{folder}'")
        try:
            self._db.execute("VACUUM")
        finally:
            self._db.execute("PRAGMA temp_store_directory = ''")

    def _empty_log(self) -> bool:
        """False while a backup is reading the old pages. Waiting for it here would hold up every commit."""
        (patience,) = self._db.execute("PRAGMA busy_timeout").fetchone()
        self._db.execute("PRAGMA busy_timeout = 0")
        try:
            return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {patience}")

    async def replace(self, pieces: AsyncIterator[Piece]) -> None:
        async with self._turn:
            try:
                await copying.replace(self._db, pieces)
            except sqlite3.Error as error:
                raise StoreError(f"the store {self._location} failed: {error}") from error
            self._ids = dict(self._db.execute("SELECT name, id FROM spaces"))
            if self._watermark:
                self._watermark.note(0)

    def is_full(self) -> bool:
        return shutil.disk_usage(Path(self._location).parent).free < FREE_SPACE_RESERVE

    async def close(self) -> None:
        await self._run(self._db.close)
        self._thread.shutdown()
        if self._watermark:
            self._watermark.close()
        if self._lock:
            self._lock.close()
