"""How a store is laid out in SQLite's tables, and reading a space from them with every checksum checked."""

import sqlite3

from outrider_core.state.events import FORMAT_VERSION
from outrider_server.errors import StoreError
from outrider_server.stores.base import Position, Stored
from outrider_server.stores.integrity import require_known_format, whole_checkpoint, whole_journal

APPLICATION_ID = 0x4F555452  # "OUTR"
# A journal row's id is its space's, then this many bits of sequence: one B-tree to write, and no index.
SEQUENCE_BITS = 40

_FIRST_TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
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
"""
_SECOND_TABLES = """
ALTER TABLE archive ADD due REAL NOT NULL DEFAULT 0; -- above 0 for an unfinished task: its first timer
CREATE INDEX unfinished_by_due ON archive (space, due) WHERE due > 0;
CREATE INDEX unfinished_by_number ON archive (space, number) WHERE due > 0;
-- These are apart from the archive, since SQLite rewrites a whole row to change a part of it.
CREATE TABLE amendments (
    space INTEGER, task TEXT, status BLOB NOT NULL, checksum BLOB NOT NULL, events BLOB NOT NULL,
    PRIMARY KEY (space, task)
);
CREATE TABLE dropped (id INTEGER PRIMARY KEY); -- spaces whose rows are still to be deleted
CREATE TABLE store (trusted_time REAL NOT NULL, used_before INTEGER NOT NULL);
INSERT INTO store VALUES (0, 0);
CREATE TABLE usage (
    shape INTEGER, span INTEGER, start INTEGER, digest BLOB,
    space BLOB NOT NULL, agent BLOB NOT NULL, model BLOB NOT NULL, labels BLOB NOT NULL,
    tokens INTEGER NOT NULL, cost INTEGER NOT NULL,
    PRIMARY KEY (shape, span, start, digest)
);
"""
WITH_AMENDMENTS = "archive LEFT JOIN amendments USING (space, task)"
STATUS = "coalesce(amendments.status, archive.status)"
RECORDS = "archive.checksum, records, amendments.checksum, events"
# Each takes the tables from the format before it to the next.
MIGRATIONS = (
    _FIRST_TABLES,
    _SECOND_TABLES,
)
assert len(MIGRATIONS) == FORMAT_VERSION


def configure(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # it takes effect only in a new file
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    # Folding the log into the file stalls commits in proportion to its length, and a growing log syncs slowly.
    db.execute("PRAGMA wal_autocheckpoint = 256")
    db.execute(f"PRAGMA journal_size_limit = {4 * 1024 * 1024}")
    db.execute("PRAGMA secure_delete = OFF")
    db.execute("PRAGMA temp_store = MEMORY")  # a container may have no room for temporary files


def migrate(db: sqlite3.Connection) -> None:
    """All in one transaction, so that a kill leaves the store in the format that it had."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version < FORMAT_VERSION:
        db.executescript(f"BEGIN; {''.join(MIGRATIONS[version:])} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


def check_format(db: sqlite3.Connection) -> None:
    (owner,), (version,) = (db.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version"))
    if owner != APPLICATION_ID and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StoreError("it is another program's database")
    require_known_format(version)


def load(db: sqlite3.Connection, location: str, space: str) -> Stored:
    row = db.execute(
        "SELECT id, sequence, revision, clock, parts, unscrubbed FROM spaces WHERE name = ?", (space,)
    ).fetchone()
    if row is None:
        return Stored(Position(0, 0, 0.0), [], [])
    space_id, checkpointed, parts = row[0], Position(*row[1:4]), row[4]
    query = "SELECT checksum, records FROM chunks WHERE space = ? AND sequence = ? AND part < ? ORDER BY part"
    found = db.execute(query, (space_id, checkpointed.sequence, parts))
    chunks = whole_checkpoint(location, space, parts, found)
    base = space_id << SEQUENCE_BITS
    query = "SELECT id - ?1, revision, clock, checksum, events FROM journal WHERE id > ?2 AND id < ?3 ORDER BY id"
    commits = db.execute(query, (base, base + checkpointed.sequence, base + (1 << SEQUENCE_BITS)))
    return Stored(checkpointed, chunks, whole_journal(location, space, checkpointed.sequence, commits), bool(row[5]))
