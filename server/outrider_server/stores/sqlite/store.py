import asyncio
import logging
import math
import os
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

from xxhash import xxh3_64_digest

from outrider.v1.cluster_pb2 import Concern
from outrider_core.engine.archive import ArchivedTask, Records
from outrider_core.engine.space import Commit
from outrider_core.state.events import Label
from outrider_server.errors import StartupError, StoreError
from outrider_server.filelock import sync_folder
from outrider_server.stores import usage
from outrider_server.stores.base import Piece, Position, Stored
from outrider_server.stores.integrity import whole_task
from outrider_server.stores.sqlite import copying, layout, upkeep
from outrider_server.stores.sqlite.files import Displaced, StoreFiles
from outrider_server.stores.sqlite.layout import RECORDS, SEQUENCE_BITS, STATUS, WITH_AMENDMENTS
from outrider_server.stores.sqlite.rebuild import Rebuild, path_of_copy
from outrider_server.stores.usage import Question, Sum

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# On a full disk even deleting fails, so growth stops this far short of it.
FREE_SPACE_RESERVE = 64 * 1024 * 1024
# A hop to a thread costs as much as a commit on a fast disk, so commits this quick and small stay on the loop.
QUICK_SECONDS = 0.002
SMALL_BYTES = 256 * 1024
READER_POLL_SECONDS = 0.05
# Free pages are soon used again, so the file keeps this many bytes of them, and a quarter of those in use.
SPARE_BYTES = 16 * 1024 * 1024
_ADD_USAGE = usage.adding("usage", f"VALUES ({', '.join('?' * 10)})", "min")


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False)


class SqliteStore:
    durable = True
    shared = False

    def __init__(self, db: sqlite3.Connection, location: str) -> None:
        self._db = db
        self._location = location
        self._files: StoreFiles | None = None
        self._failure: StoreError | None = None  # once its files are not its own, nothing more is done
        self._turn, self._rebuilding, self._not_swapping = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "store")
        self._commit_seconds = 0.0
        layout.check_format(db)
        layout.configure(db)
        layout.migrate(db)
        self._ids: dict[str, int] = dict(db.execute("SELECT name, id FROM spaces"))
        self._used_bytes, self._free_bytes = upkeep.page_bytes(db)

    @classmethod
    def open(cls, path: Path, restoring: bool = False) -> Self:
        path = path.expanduser().resolve()
        with ExitStack() as undo:
            try:
                undo.callback((files := StoreFiles(path)).close)
                if not restoring:
                    files.watermark.check(path)
                path_of_copy(path).unlink(missing_ok=True)
                store = cls(_connect(path), str(path))
                if files.is_new:
                    store._db.execute("PRAGMA wal_checkpoint")
                    files.watermark.note(0)
                files.adopt()
            except (sqlite3.Error, OSError, StoreError) as error:
                raise StartupError(f"cannot open the store {path}: {error}") from None
            undo.pop_all()
        store._files = files
        return store

    @property
    def failure(self) -> str:
        return str(self._failure or "")

    def _failed(self, error: Exception) -> StoreError:
        return StoreError(f"the store {self._location} failed: {error}")

    async def _run(self, work: Callable[..., Result], *arguments: Any, on_loop: bool = False) -> Result:
        async with self._turn:
            try:
                if on_loop:
                    return self._in_own_files(work, *arguments)
                running = asyncio.get_running_loop().run_in_executor(self._thread, self._in_own_files, work, *arguments)
                try:
                    return await asyncio.shield(running)
                except asyncio.CancelledError:
                    await asyncio.wait([running])  # the connection is not free until the thread is done with it
                    raise
            except (sqlite3.Error, OSError) as error:
                raise self._failed(error) from error

    def _in_own_files(self, work: Callable[..., Result], *arguments: Any) -> Result:
        if self._files is None:
            return work(*arguments)
        self._require(self._files.require_unchanged)
        try:
            return work(*arguments)
        finally:
            self._require(self._files.require_in_place)

    def _require(self, check: Callable[[], None]) -> None:
        if not self._failure:
            try:
                return check()
            except StoreError as error:
                self._failure = error
            # Emptying the log completes a file that was moved, and keeps the log from being applied to its replacement.
            if isinstance(self._failure, Displaced):
                with suppress(sqlite3.Error):
                    self._db.execute("PRAGMA main.wal_checkpoint(TRUNCATE)")
        raise StoreError(*self._failure.args)

    def _transaction(self, work: Callable[..., Result], *arguments: Any) -> Result:
        known = len(self._ids)
        self._db.execute("BEGIN")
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
            # The lowest free id is taken, since a journal's row has room for only a few million.
            taken = {id for (id,) in self._db.execute("SELECT id FROM spaces UNION ALL SELECT id FROM dropped")}
            free = next(id for id in count(1) if id not in taken)
            self._db.execute("INSERT INTO spaces (id, name) VALUES (?, ?)", (free, space))
            self._ids[space] = free
        return self._ids[space]

    async def spaces(self) -> list[str]:
        return list(self._ids)

    async def load(self, space: str) -> Stored:
        return await self._run(self._load, space)

    def _load(self, space: str) -> Stored:
        # A commit that was reported as failed may still have added the space's row.
        self._ids.update(self._db.execute("SELECT name, id FROM spaces WHERE name = ?", (space,)))
        (used_before,) = self._db.execute("SELECT used_before FROM store").fetchone()
        soonest, stored = self._soonest_due(space, 1), layout.load(self._db, self._location, space)
        return stored._replace(
            next_due=soonest[0][1] if soonest else math.inf, used_before=used_before * (space not in self._ids)
        )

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
        if commit.archived or commit.usage or space not in self._ids:
            self._transaction(self._append, space, sequence, commit)
        else:
            self._append(space, sequence, commit)  # one statement is a transaction by itself
        if self._files:
            self._files.watermark.note((self._ids[space] << SEQUENCE_BITS) + sequence)
        self._commit_seconds += (time.perf_counter() - started - self._commit_seconds) / 8

    def _append(self, space: str, sequence: int, commit: Commit) -> None:
        row_id = (self._id(space) << SEQUENCE_BITS) + sequence
        row = (row_id, commit.revision, commit.clock, xxh3_64_digest(commit.events), commit.events)
        self._db.execute("INSERT INTO journal VALUES (?, ?, ?, ?, ?)", row)
        if commit.archived or commit.usage:
            self._append_beside_journal(space, sequence, commit)

    def _append_beside_journal(self, space: str, sequence: int, commit: Commit) -> None:
        space_id = self._id(space)
        for task in commit.archived:
            self._archive(space_id, task)
        if self.durable and any(task.purged for task in commit.archived):
            self._db.execute("UPDATE spaces SET unscrubbed = ? WHERE id = ?", (sequence, space_id))
        self._db.executemany(_ADD_USAGE, rows := usage.rows_of(space, commit.usage))
        emptied = "DELETE FROM usage WHERE (shape, span, start, digest) = (?, ?, ?, ?) AND tokens = 0 AND cost = 0"
        self._db.executemany(emptied, [row[:4] for row in rows if min(row[-2:]) < 0])

    def _archive(self, space_id: int, task: ArchivedTask) -> None:
        db, key = self._db, (space_id, task.id)
        content = (task.status, xxh3_64_digest(task.records or b""), task.records)
        if task.is_amendment:  # retention may have taken the task meanwhile
            statement = (
                "REPLACE INTO amendments SELECT space, task, ?3, ?4, ?5 FROM archive WHERE space = ?1 AND task = ?2"
            )
            db.execute(statement, (*key, *content))
            return
        db.execute("DELETE FROM amendments WHERE space = ? AND task = ?", key)
        if task.records is None:
            db.execute("DELETE FROM archive WHERE space = ? AND task = ?", key)
        else:
            row = (*key, task.number, task.ended_at, *content, task.due)
            db.execute("REPLACE INTO archive VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    async def write_chunk(self, space: str, sequence: int, part: int, chunk: bytes) -> None:
        row = (self._ids[space], sequence, part, xxh3_64_digest(chunk), chunk)
        statement = "REPLACE INTO chunks VALUES (?, ?, ?, ?, ?)"
        await self._run(self._change, statement, row, on_loop=self._is_quick(len(chunk)))

    async def finish_checkpoint(self, space: str, position: Position, parts: int) -> None:
        statement = "UPDATE spaces SET sequence = ?, revision = ?, clock = ?, parts = ? WHERE id = ?"
        await self._run(self._change, statement, (*position, parts, self._ids[space]))

    async def prune(self, space: str) -> bool:
        return await self._run(self._transaction, lambda: upkeep.prune(self._db, self._ids.get(space, 0)))

    async def forget_archived(self, ended_before: float) -> Counter[str]:
        ids = await self._run(self._transaction, lambda: upkeep.forget_archived(self._db, ended_before))
        names = {id: name for name, id in self._ids.items()} if ids else {}
        return Counter(names.get(id, "") for id in ids)

    async def drop(self, space: str, revision: int) -> None:
        await self._run(self._drop, space, revision)

    def _drop(self, space: str, revision: int) -> None:
        def forget() -> None:
            self._db.execute("INSERT INTO dropped SELECT id FROM spaces WHERE name = ?", (space,))
            self._db.execute("DELETE FROM spaces WHERE name = ?", (space,))
            self._db.execute("UPDATE store SET used_before = max(used_before, ?)", (revision,))

        if self._files:
            self._files.watermark.clear()
        self._ids.pop(space, None)  # loading it finds the row again, if this fails
        self._transaction(forget)

    async def tidy(self) -> bool:
        if await self._run(self._tidy):
            return True
        if self._has_much_to_spare() and self._has_room_for_a_copy() and not self._rebuilding.locked():
            log.info("the store %s is being rewritten, to give %d bytes back", self._location, self._free_bytes)
            await self._rebuild()
        return False

    def _tidy(self) -> bool:
        if self._transaction(upkeep.clear_dropped, self._db):
            return True
        self._used_bytes, self._free_bytes = upkeep.page_bytes(self._db)
        if is_shrinking := self._has_much_to_spare() and upkeep.can_shrink(self._db):
            upkeep.shrink(self._db)
        return is_shrinking

    def _has_much_to_spare(self) -> bool:
        is_short = self._free_on_disk() < 2 * FREE_SPACE_RESERVE
        return self._free_bytes > (upkeep.STEP_BYTES if is_short else SPARE_BYTES + self._used_bytes // 4)

    def _has_room_for_a_copy(self) -> bool:
        return self._free_on_disk() > self._used_bytes + SPARE_BYTES

    def _free_on_disk(self) -> int:
        try:
            return shutil.disk_usage(Path(self._location).parent).free
        except OSError:  # its folder is gone, which the next operation reports
            return 4 * FREE_SPACE_RESERVE

    async def recall_time(self) -> float:
        return await self._run(lambda: float(self._db.execute("SELECT trusted_time FROM store").fetchone()[0]))

    async def note_time(self, time: float) -> None:
        await self._run(self._change, "UPDATE store SET trusted_time = ?", (time,))

    def _change(self, statement: str, values: tuple[object, ...]) -> int:
        return self._db.execute(statement, values).rowcount

    async def look_up(self, space: str, task_ids: Collection[str]) -> dict[str, Records | None]:
        return await self._run(self._look_up, space, task_ids, on_loop=self._is_quick())

    def _look_up(self, space: str, task_ids: Collection[str]) -> dict[str, Records | None]:
        query = f"SELECT {RECORDS} FROM {WITH_AMENDMENTS} WHERE space = ? AND task = ?"
        rows = {task_id: self._db.execute(query, (self._ids.get(space), task_id)).fetchone() for task_id in task_ids}
        return {task_id: row and whole_task(self._location, task_id, row) for task_id, row in rows.items()}

    async def browse(
        self, space: str, before: int, limit: int, only_unfinished: bool = False
    ) -> list[tuple[int, bytes]]:
        index, condition = ("unfinished_by_number", "AND due > 0") if only_unfinished else ("archive_by_number", "")
        query = f"""SELECT number, {STATUS} FROM archive INDEXED BY {index} LEFT JOIN amendments USING (space, task)
            WHERE space = ? AND number < ? {condition} ORDER BY number DESC LIMIT ?"""
        return await self._run(lambda: self._db.execute(query, (self._ids.get(space), before, limit)).fetchall())

    async def soonest_due(self, space: str, limit: int) -> list[tuple[str, float]]:
        return await self._run(self._soonest_due, space, limit)

    def _soonest_due(self, space: str, limit: int) -> list[tuple[str, float]]:
        query = "SELECT task, due FROM archive WHERE space = ? AND due > 0 ORDER BY due LIMIT ?"
        return self._db.execute(query, (self._ids.get(space), limit)).fetchall()

    async def usage(self, question: Question) -> list[Sum]:
        """On a connection of its own, so that a long question holds up no commit."""

        def read() -> list[Sum]:
            with closing(sqlite3.connect(f"{Path(self._location).as_uri()}?mode=ro", uri=True)) as db:
                db.execute("PRAGMA temp_store = MEMORY")
                return usage.sums_in(db.execute(usage.asking("usage", question)))

        await self._run(lambda: None, on_loop=True)  # the files at its path must be its own
        try:
            async with self._not_swapping:
                return await asyncio.to_thread(read)
        except sqlite3.Error as error:
            raise self._failed(error) from error

    async def forget_usage(self, space: str, labels: Sequence[Label]) -> None:
        statement = "DELETE FROM usage WHERE shape IN (?, ?) AND space = ? AND instr(labels, ?)"
        for values in usage.forgetting(space, labels):
            await self._run(self._change, statement, values)

    async def scrub(self, space: str, sequence: int) -> None:
        await self._run(self._tidy)
        if not self._has_room_for_a_copy():
            needed, free = self._used_bytes + SPARE_BYTES, self._free_on_disk()
            raise StoreError(
                f"rewriting the store {self._location} needs {needed:,} free bytes, and its disk has {free:,}"
            )
        await self._rebuild()
        statement = "UPDATE spaces SET unscrubbed = 0 WHERE name = ? AND unscrubbed <= ?"
        await self._run(self._change, statement, (space, sequence))

    async def _rebuild(self) -> None:
        async with self._rebuilding:
            rebuild, old_file = Rebuild(self._db, Path(self._location)), None
            try:
                while old_file is None:
                    while await self._run(rebuild.step):
                        pass
                    async with self._not_swapping:
                        old_file = await self._run(self._swap, rebuild)
                    await asyncio.sleep(READER_POLL_SECONDS if old_file is None else 0)
            finally:
                if old_file is None:
                    with suppress(StoreError):
                        await self._run(rebuild.end)
                else:
                    await asyncio.to_thread(os.close, old_file)  # freeing a large file takes a while
            await self._run(self._tidy)

    def _swap(self, rebuild: Rebuild) -> int | None:
        """Puts the copy in the store's place, and returns the old file, still open. None if it cannot yet."""
        if rebuild.step() or not rebuild.finish():
            return None
        assert self._files
        path = self._files.path
        self._db.close()
        try:
            old_file = os.open(path, os.O_RDONLY)
            rebuild.copy.replace(path)
            sync_folder(path.parent)
        finally:
            self._db = _connect(path)
            layout.configure(self._db)
            layout.check_format(self._db)
            self._files.adopt()
        return old_file

    async def replace(self, pieces: AsyncIterator[Piece]) -> None:
        async with self._turn:
            try:
                await copying.replace(self._db, pieces)
            except sqlite3.Error as error:
                raise self._failed(error) from error
            self._ids = dict(self._db.execute("SELECT name, id FROM spaces"))
            if self._files:
                self._files.watermark.note(0)
                self._files.adopt()

    def is_full(self) -> bool:
        """Free pages in the file are room too."""
        return self._free_on_disk() + self._free_bytes < FREE_SPACE_RESERVE

    def concern(self) -> Concern | None:
        room = self._free_on_disk() + self._free_bytes - FREE_SPACE_RESERVE
        if room > max(self._used_bytes // 4, FREE_SPACE_RESERVE):
            return None
        message = f"the store's disk has room for {max(room, 0):,} more bytes, and the store holds {self._used_bytes:,}"
        return Concern(
            kind="quota",
            subject="disk",
            message=message,
            used_share=max(1 - room / (self._used_bytes + abs(room)), 0.8),
        )

    async def close(self) -> None:
        async with self._turn:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._close)
        self._thread.shutdown()

    def _close(self) -> None:
        with suppress(StoreError):
            self._in_own_files(lambda: None)
        self._db.close()
        if self._files:
            self._files.close()
