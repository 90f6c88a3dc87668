"""Deleting rows and giving pages back, each in steps that are too short for other callers to notice."""

import sqlite3
from collections.abc import Iterable
from typing import Any

from outrider_server.stores.sqlite.layout import SEQUENCE_BITS

STEP_BYTES, STEP_ROWS = 2 * 1024 * 1024, 256
_INCREMENTAL = 2
# The column that can make a row large, in the tables that have one.
BULK = {"archive": "records", "amendments": "events", "chunks": "records", "journal": "events"}


def one_step(rows: Iterable[Any]) -> list[Any]:
    """The first rows that fit a step, and at least one. Each ends in its size."""
    taken: list[Any] = []
    size = 0
    for row in rows:
        if taken and size + row[-1] > STEP_BYTES:
            break
        taken.append(row)
        size += row[-1]
    return taken


def delete_some(db: sqlite3.Connection, table: str, condition: str, *values: object) -> bool:
    query = f"SELECT rowid, length({BULK[table]}) FROM {table} WHERE {condition} LIMIT {STEP_ROWS}"
    rows = one_step(db.execute(query, values))
    db.executemany(f"DELETE FROM {table} WHERE rowid = ?", [row[:1] for row in rows])
    return bool(rows)


def prune(db: sqlite3.Connection, space_id: int) -> bool:
    (sequence,) = db.execute("SELECT sequence FROM spaces WHERE id = ?", (space_id,)).fetchone() or (0,)
    base = space_id << SEQUENCE_BITS
    return delete_some(db, "chunks", "space = ? AND sequence < ?", space_id, sequence) or delete_some(
        db, "journal", "id BETWEEN ? AND ?", base, base + sequence
    )


def forget_archived(db: sqlite3.Connection, ended_before: float) -> list[int]:
    """Returns the space of each task."""
    query = f"SELECT space, task, length(records) FROM archive WHERE ended_at < ? LIMIT {STEP_ROWS}"
    rows = [row[:2] for row in one_step(db.execute(query, (ended_before,)))]
    for table in ("archive", "amendments"):
        db.executemany(f"DELETE FROM {table} WHERE space = ? AND task = ?", rows)
    return [space_id for space_id, _ in rows]


def clear_dropped(db: sqlite3.Connection) -> bool:
    if (row := db.execute("SELECT id FROM dropped").fetchone()) is None:
        return False
    base = row[0] << SEQUENCE_BITS
    if not (
        any(delete_some(db, table, "space = ?", *row) for table in ("archive", "amendments", "chunks"))
        or delete_some(db, "journal", "id >= ? AND id < ?", base, base + (1 << SEQUENCE_BITS))
    ):
        db.execute("DELETE FROM dropped WHERE id = ?", row)
    return True


def page_bytes(db: sqlite3.Connection) -> tuple[int, int]:
    """The bytes in pages that are in use, and in free pages."""
    size, count, free = (
        db.execute(f"PRAGMA {it}").fetchone()[0] for it in ("page_size", "page_count", "freelist_count")
    )
    return (count - free) * size, free * size


def can_shrink(db: sqlite3.Connection) -> bool:
    """A file that format 1 made cannot, until it has been rebuilt."""
    return bool(db.execute("PRAGMA auto_vacuum").fetchone()[0] == _INCREMENTAL)


def shrink(db: sqlite3.Connection) -> None:
    db.executescript(f"PRAGMA incremental_vacuum({STEP_ROWS}); PRAGMA wal_checkpoint")
