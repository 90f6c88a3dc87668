"""How a store is laid out in SQLite's tables, and reading a space from them with every checksum checked."""

import sqlite3

from xxhash import xxh3_64_digest

from outrider_core.state.events import FORMAT_VERSION
from outrider_server.errors import StoreError
from outrider_server.stores.base import Position, Stored

APPLICATION_ID = 0x4F555452  # "OUTR"
# A journal row's id is its space's, then this many bits of sequence: one B-tree to write, and no index.
SEQUENCE_BITS = 40

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE spaces (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
    sequence INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL DEFAULT 0, clock REAL NOT NULL DEFAULT 0,
    parts INTEGER NOT NULL DEFAULT 0,
    unscrubbed INTEGER NOT NULL DEFAULT 0 -- the latest commit whose purge has yet to reach the files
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


def check_format(db: sqlite3.Connection) -> None:
    (owner,), (version,) = (db.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version"))
    if owner != APPLICATION_ID and db.execute("SELECT 1 FROM sqlite_schema").fetchone():
        raise StoreError("it is another program's database")
    if version > FORMAT_VERSION:
        raise StoreError(f"it is in format {version}, and this release reads up to {FORMAT_VERSION}; upgrade Outrider")


def verified(location: str, what: str, checksum: bytes, data: bytes) -> bytes:
    if not isinstance(data, bytes) or xxh3_64_digest(data) != checksum:
        raise _corrupt(location, f"{what} fails its checksum")
    return data


def _corrupt(location: str, cause: str) -> StoreError:
    return StoreError(f"the store {location} is corrupt: {cause}; restore it from a backup")


def load(db: sqlite3.Connection, location: str, space: str) -> Stored:
    row = db.execute(
        "SELECT id, sequence, revision, clock, parts, unscrubbed FROM spaces WHERE name = ?", (space,)
    ).fetchone()
    if row is None:
        return Stored(Position(0, 0, 0.0), [], [])
    space_id, checkpointed, parts = row[0], Position(*row[1:4]), row[4]
    query = "SELECT checksum, records FROM chunks WHERE space = ? AND sequence = ? AND part < ? ORDER BY part"
    found = db.execute(query, (space_id, checkpointed.sequence, parts))
    chunks = [verified(location, f"the checkpoint of space {space!r}", *chunk) for chunk in found]
    if len(chunks) != parts:
        raise _corrupt(location, f"the checkpoint of space {space!r} has {len(chunks)} of its {parts} parts")
    base, journal = space_id << SEQUENCE_BITS, []
    query = "SELECT id - ?1, revision, clock, checksum, events FROM journal WHERE id > ?2 AND id < ?3 ORDER BY id"
    commits = db.execute(query, (base, base + checkpointed.sequence, base + (1 << SEQUENCE_BITS)))
    for expected, (sequence, revision, clock, checksum, events) in enumerate(commits, checkpointed.sequence + 1):
        if sequence != expected:
            raise _corrupt(location, f"commit {expected} of space {space!r} is missing")
        events = verified(location, f"commit {sequence} of space {space!r}", checksum, events)
        journal.append((Position(sequence, revision, clock), events))
    return Stored(checkpointed, chunks, journal, bool(row[5]))
