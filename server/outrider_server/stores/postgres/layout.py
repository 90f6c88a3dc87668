"""How a store is laid out in the schema `outrider`, and reading a space from it with every checksum checked.

Names are bytes, found by their hash: text cannot hold every name, nor an index a long one.
"""

from typing import Any

from outrider_core.state.events import FORMAT_VERSION
from outrider_server.errors import StoreError
from outrider_server.stores.base import Position, Stored
from outrider_server.stores.integrity import corrupt, require_known_format, whole_checkpoint, whole_journal
from outrider_server.stores.postgres.database import LOCATION, Connection

# A frozen sidecar must not keep a lock. Behind a pooler, only a transaction can have a setting of its own.
_NEVER_IDLE = "SET LOCAL idle_in_transaction_session_timeout = '30s'"
BEGIN = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_NEVER_IDLE}"
RECORDS = "checksum, records, amendments_checksum, amendments"
_FIRST_TABLES = ("store", "sidecars", "spaces", "journal", "chunks", "archive")
MIGRATION_LOCK = 0x4F555452  # "OUTR"

# Each takes the tables from the format before it to the next.
MIGRATIONS = (
    """
    CREATE TABLE store (format integer NOT NULL, peer_secret text NOT NULL);
    INSERT INTO store VALUES (0, gen_random_uuid()::text || gen_random_uuid()::text);
    CREATE TABLE sidecars (
        id text PRIMARY KEY, address text NOT NULL, tls boolean NOT NULL, version text NOT NULL,
        started timestamptz NOT NULL DEFAULT now(), seen timestamptz NOT NULL DEFAULT now(),
        losses bigint NOT NULL DEFAULT 0 -- spaces taken from it while it lived
    ) WITH (fillfactor = 50);
    CREATE TABLE spaces (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name bytea NOT NULL,
        owner text REFERENCES sidecars ON DELETE SET NULL, epoch bigint NOT NULL DEFAULT 0,
        claimed timestamptz NOT NULL DEFAULT now(),
        head bigint NOT NULL DEFAULT 0, -- the sequence of the last commit
        sequence bigint NOT NULL DEFAULT 0, revision bigint NOT NULL DEFAULT 0, clock float8 NOT NULL DEFAULT 0,
        parts integer NOT NULL DEFAULT 0, -- with the three before it, the checkpoint
        unscrubbed bigint NOT NULL DEFAULT 0 -- the latest commit whose purge has yet to reach the journal
    ) WITH (fillfactor = 50);
    CREATE UNIQUE INDEX spaces_by_name ON spaces (sha256(name));
    CREATE INDEX spaces_by_owner ON spaces (owner);
    CREATE TABLE journal (
        space bigint, sequence bigint, revision bigint NOT NULL, clock float8 NOT NULL,
        checksum bytea NOT NULL, events bytea NOT NULL,
        PRIMARY KEY (space, sequence)
    ) WITH (toast_tuple_target = 8160);
    CREATE TABLE chunks (
        space bigint, sequence bigint, part integer, checksum bytea NOT NULL, records bytea NOT NULL,
        PRIMARY KEY (space, sequence, part)
    );
    -- These are soon deleted, so compressing them would only slow commits.
    ALTER TABLE journal ALTER events SET STORAGE EXTERNAL;
    ALTER TABLE chunks ALTER records SET STORAGE EXTERNAL;
    CREATE TABLE archive (
        space bigint NOT NULL, task bytea NOT NULL, number bigint NOT NULL, ended_at float8 NOT NULL,
        status bytea NOT NULL, checksum bytea NOT NULL, records bytea NOT NULL
    );
    CREATE UNIQUE INDEX archive_by_task ON archive (space, sha256(task));
    CREATE INDEX archive_by_number ON archive (space, number);
    CREATE INDEX archive_by_end ON archive (ended_at);
    """,
    """
    -- A publication needs a way to tell rows apart, or it refuses to let them change.
    ALTER TABLE store REPLICA IDENTITY FULL;
    DROP INDEX archive_by_number;
    CREATE UNIQUE INDEX archive_by_number ON archive (space, number);
    ALTER TABLE archive REPLICA IDENTITY USING INDEX archive_by_number;
    ALTER TABLE store ADD trusted_time float8 NOT NULL DEFAULT 0, ADD used_before bigint NOT NULL DEFAULT 0;
    ALTER TABLE archive ADD due float8 NOT NULL DEFAULT 0, -- above 0 for an unfinished task: its first timer
        ADD amendments_checksum bytea, ADD amendments bytea;
    CREATE INDEX unfinished_by_due ON archive (space, due) WHERE due > 0;
    CREATE INDEX unfinished_by_number ON archive (space, number) WHERE due > 0;
    CREATE TABLE dropped (id bigint PRIMARY KEY); -- spaces whose rows are still to be deleted
    CREATE TABLE usage (
        shape bigint, span integer, start bigint, digest bytea,
        space bytea NOT NULL, agent bytea NOT NULL, model bytea NOT NULL, labels bytea NOT NULL,
        tokens bigint NOT NULL, cost bigint NOT NULL,
        PRIMARY KEY (shape, span, start, digest)
    ) WITH (fillfactor = 80);
    """,
)
assert len(MIGRATIONS) == FORMAT_VERSION


async def stored_format(db: Connection) -> int:
    """0 if there is no store yet."""
    tables = {row[0] for row in await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'outrider'")}
    if tables and "store" not in tables:
        raise StoreError("the schema `outrider` holds another program's tables")
    version: int = await db.fetchval("SELECT format FROM outrider.store") if tables else 0
    require_known_format(version)
    return version


async def migrate(db: Connection) -> None:
    """Of sidecars that start together, one does it while the others wait."""
    if await stored_format(db) == FORMAT_VERSION:
        return
    await db.execute(
        f"{BEGIN}; SET LOCAL lock_timeout = 0; SET LOCAL search_path = outrider;"
        f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
    )
    # Asked first, since even IF NOT EXISTS needs a right that the owner of a ready-made schema may lack.
    if not await db.fetchval("SELECT true FROM pg_namespace WHERE nspname = 'outrider'"):
        await db.execute("CREATE SCHEMA outrider")
    if not await stored_format(db):
        await _adopt_misplaced(db)
    for migration in MIGRATIONS[await stored_format(db) :]:
        await db.execute(migration)
    await db.execute(f"UPDATE outrider.store SET format = {FORMAT_VERSION}; COMMIT")


async def _adopt_misplaced(db: Connection) -> None:
    """Behind a pooler that dropped its `search_path`, format 1 made its tables in `public`."""
    is_ours = "SELECT true FROM pg_attribute WHERE attrelid = to_regclass('public.store') AND attname = 'peer_secret'"
    if await db.fetchval(is_ours):
        await db.execute("".join(f"ALTER TABLE public.{table} SET SCHEMA outrider;" for table in _FIRST_TABLES))


async def begin_snapshot(db: Connection) -> None:
    await db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_NEVER_IDLE}")


async def load(db: Connection, space: str, row: Any) -> Stored:
    """`row` is the space's own, read in the same snapshot."""
    checkpointed = Position(row["sequence"], row["revision"], row["clock"])
    query = """SELECT checksum, records FROM outrider.chunks
        WHERE space = $1 AND sequence = $2 AND part < $3 ORDER BY part"""
    found = await db.fetch(query, row["id"], checkpointed.sequence, row["parts"]) if row["parts"] else []
    chunks = whole_checkpoint(LOCATION, space, row["parts"], found)
    query = """SELECT sequence, revision, clock, checksum, events FROM outrider.journal
        WHERE space = $1 AND sequence > $2 ORDER BY sequence"""
    commits = await db.fetch(query, row["id"], checkpointed.sequence)
    journal = whole_journal(LOCATION, space, checkpointed.sequence, commits)
    if checkpointed.sequence + len(journal) != row["head"]:
        raise corrupt(LOCATION, f"the journal of space {space!r} does not end at commit {row['head']}")
    return Stored(checkpointed, chunks, journal, bool(row["unscrubbed"]))
