"""A PostgreSQL store's whole contents, out and in."""

from collections.abc import AsyncIterator
from typing import Any

from msgspec.structs import astuple
from xxhash import xxh3_64_digest

from outrider_core.state.events import joined
from outrider_server.errors import StartupError
from outrider_server.stores.base import ArchiveRow, Chunk, Journalled, Piece, SpaceStart, pieces_of
from outrider_server.stores.integrity import whole_task
from outrider_server.stores.postgres import layout
from outrider_server.stores.postgres.database import LOCATION, Connection, Database
from outrider_server.stores.usage import COLUMNS, UsageRow


class PostgresSnapshot:
    def __init__(self, url: str) -> None:
        self._database = Database(url, 1)

    async def pieces(self) -> AsyncIterator[Piece]:
        async with self._database.connection(None) as db:
            await layout.begin_snapshot(db)
            if not (version := await layout.stored_format(db)):
                raise StartupError("there is no store in that PostgreSQL database")
            for row in await db.fetch("SELECT * FROM outrider.spaces WHERE head > 0 ORDER BY id"):
                for piece in pieces_of(name := row["name"].decode(), await layout.load(db, name, row)):
                    yield piece
                # A backup may be taken before the store is migrated.
                columns = f"due, {layout.RECORDS}" if version > 1 else "0::float8, checksum, records, NULL, NULL"
                query = f"""SELECT task, number, ended_at, status, {columns}
                    FROM outrider.archive WHERE space = {row["id"]:d}"""
                async for task, number, ended_at, status, due, *stored in _rows(db, f"{query} ORDER BY number"):
                    records = joined(*whole_task(LOCATION, task.decode(), stored))
                    yield ArchiveRow(task.decode(), number, ended_at, status, records, due)
            if version > 1:
                async for sums in _rows(db, f"SELECT {COLUMNS} FROM outrider.usage"):
                    yield UsageRow(*sums)
            await db.execute("COMMIT")

    async def close(self) -> None:
        self._database.cut()


async def _rows(db: Connection, query: str) -> AsyncIterator[Any]:
    """asyncpg's own cursor is a named statement, which would outlast the transaction on a pooler's backend."""
    await db.execute(f"DECLARE piece CURSOR FOR {query}")
    # A comment keeps each query's FETCH apart among the prepared statements, since their columns differ.
    while rows := await db.fetch(f"FETCH 50 FROM piece -- {query.partition('FROM')[0].strip()}"):
        for row in rows:
            yield row
    await db.execute("CLOSE piece")


async def replace(db: Connection, pieces: AsyncIterator[Piece]) -> None:
    await db.execute(f"{layout.BEGIN}; LOCK outrider.sidecars IN SHARE MODE")  # so that none joins meanwhile
    if serving := await db.fetchval("SELECT string_agg(address, ', ') FROM outrider.sidecars"):
        raise StartupError(f"the store {LOCATION} is being served; first stop the sidecars at {serving}")
    tables = ("archive", "chunks", "journal", "spaces", "dropped", "usage")
    await db.execute("TRUNCATE " + ", ".join(f"outrider.{table}" for table in tables))
    space_id = checkpointed = parts = 0
    async for piece in pieces:
        match piece:
            case SpaceStart(name, position, unscrubbed):
                statement = """INSERT INTO outrider.spaces (name, head, sequence, revision, clock, unscrubbed)
                    VALUES ($1, $2, $2, $3, $4, $5) RETURNING id"""
                space_id = await db.fetchval(statement, name.encode(), *position, int(unscrubbed))
                checkpointed, parts = position.sequence, 0
            case Chunk(records):
                chunk = (space_id, checkpointed, parts, xxh3_64_digest(records), records)
                await db.execute("INSERT INTO outrider.chunks VALUES ($1, $2, $3, $4, $5)", *chunk)
                parts += 1
                await db.execute("UPDATE outrider.spaces SET parts = $2 WHERE id = $1", space_id, parts)
            case Journalled(position, events):
                commit = (space_id, *position, xxh3_64_digest(events), events)
                await db.execute("INSERT INTO outrider.journal VALUES ($1, $2, $3, $4, $5, $6)", *commit)
            case ArchiveRow(task, number, ended_at, status, records, due):
                row = (space_id, task.encode(), number, ended_at, status, xxh3_64_digest(records), records, due)
                await db.execute("INSERT INTO outrider.archive VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", *row)
            case UsageRow():
                await db.execute(
                    "INSERT INTO outrider.usage VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)", *astuple(piece)
                )
    await db.execute(
        "UPDATE outrider.spaces "
        "SET head = coalesce((SELECT max(sequence) FROM outrider.journal WHERE space = id), head)"
    )
    await db.execute("COMMIT")
