"""A PostgreSQL store's whole contents, out and in."""

from collections.abc import AsyncIterator

from xxhash import xxh3_64_digest

from outrider_server.errors import StartupError
from outrider_server.stores.base import ArchiveRow, Chunk, Journalled, Piece, SpaceStart, pieces_of
from outrider_server.stores.integrity import verified
from outrider_server.stores.postgres import layout
from outrider_server.stores.postgres.database import LOCATION, Connection, Database


class PostgresSnapshot:
    def __init__(self, url: str) -> None:
        self._database = Database(url, 1)

    async def pieces(self) -> AsyncIterator[Piece]:
        async with self._database.connection(None) as db:
            await layout.begin_snapshot(db)
            if not await layout.stored_format(db):
                raise StartupError("there is no store in that PostgreSQL database")
            for row in await db.fetch("SELECT * FROM spaces WHERE head > 0 ORDER BY id"):
                for piece in pieces_of(name := row["name"].decode(), await layout.load(db, name, row)):
                    yield piece
                query = """SELECT task, number, ended_at, status, checksum, records FROM archive
                    WHERE space = $1 ORDER BY number"""
                async for task, number, ended_at, status, *stored in db.cursor(query, row["id"]):
                    records = verified(LOCATION, f"archived task {task.decode()!r}", *stored)
                    yield ArchiveRow(task.decode(), number, ended_at, status, records)
            await db.execute("COMMIT")

    async def close(self) -> None:
        self._database.cut()


async def replace(db: Connection, pieces: AsyncIterator[Piece]) -> None:
    await db.execute("BEGIN; LOCK sidecars IN SHARE MODE")  # so that none joins meanwhile
    if serving := await db.fetchval("SELECT string_agg(address, ', ') FROM sidecars"):
        raise StartupError(f"the store {LOCATION} is being served; first stop the sidecars at {serving}")
    await db.execute("TRUNCATE archive, chunks, journal, spaces")
    space_id = checkpointed = parts = 0
    async for piece in pieces:
        match piece:
            case SpaceStart(name, position, unscrubbed):
                statement = """INSERT INTO spaces (name, head, sequence, revision, clock, unscrubbed)
                    VALUES ($1, $2, $2, $3, $4, $5) RETURNING id"""
                space_id = await db.fetchval(statement, name.encode(), *position, int(unscrubbed))
                checkpointed, parts = position.sequence, 0
            case Chunk(records):
                chunk = (space_id, checkpointed, parts, xxh3_64_digest(records), records)
                await db.execute("INSERT INTO chunks VALUES ($1, $2, $3, $4, $5)", *chunk)
                parts += 1
                await db.execute("UPDATE spaces SET parts = $2 WHERE id = $1", space_id, parts)
            case Journalled(position, events):
                commit = (space_id, *position, xxh3_64_digest(events), events)
                await db.execute("INSERT INTO journal VALUES ($1, $2, $3, $4, $5, $6)", *commit)
            case ArchiveRow(task, number, ended_at, status, records):
                row = (space_id, task.encode(), number, ended_at, status, xxh3_64_digest(records), records)
                await db.execute("INSERT INTO archive VALUES ($1, $2, $3, $4, $5, $6, $7)", *row)
    await db.execute("UPDATE spaces SET head = coalesce((SELECT max(sequence) FROM journal WHERE space = id), head)")
    await db.execute("COMMIT")
