"""Every write is one statement, which first updates the space's row and does nothing unless that matched."""

import logging
from collections.abc import AsyncIterator, Collection
from typing import Self

from xxhash import xxh3_64_digest

from outrider_core.engine.space import Commit
from outrider_server.errors import StartupError, StoreError
from outrider_server.stores.base import Deposed, OwnedElsewhere, Piece, Position, Stored
from outrider_server.stores.integrity import verified
from outrider_server.stores.postgres import copying, layout
from outrider_server.stores.postgres.database import LOCATION, Database
from outrider_server.stores.postgres.roster import Claim, Roster

log = logging.getLogger(__name__)

CONNECTIONS = 8
LOAD_SECONDS = 120.0

# A SELECT would not do: it neither waits for a takeover in progress, nor fails on a primary that has been replaced.
FENCE = "id = $1 AND epoch = $2 AND owner = $3"
_CONFIRM = f"UPDATE spaces SET epoch = epoch WHERE {FENCE} AND head = $4 RETURNING id"
_APPEND = f"""
    WITH fence AS (UPDATE spaces SET head = $4 WHERE {FENCE} AND head = $4::bigint - 1 RETURNING id)
    INSERT INTO journal SELECT id, $4, $5, $6, $7, $8 FROM fence RETURNING space
"""
_APPEND_AND_ARCHIVE = f"""
    WITH fence AS (
        UPDATE spaces SET head = $4, unscrubbed = CASE WHEN $9 THEN $4 ELSE unscrubbed END
        WHERE {FENCE} AND head = $4::bigint - 1 RETURNING id
    ), revived AS (
        DELETE FROM archive USING fence
        WHERE space = fence.id AND sha256(task) = ANY (ARRAY(SELECT sha256(unnest($10::bytea[]))))
    ), archived AS (
        INSERT INTO archive SELECT fence.id, ended.* FROM fence,
            unnest($11::bytea[], $12::bigint[], $13::float8[], $14::bytea[], $15::bytea[], $16::bytea[]) AS ended
        ON CONFLICT (space, sha256(task)) DO UPDATE SET (number, ended_at, status, checksum, records)
            = (excluded.number, excluded.ended_at, excluded.status, excluded.checksum, excluded.records)
    )
    INSERT INTO journal SELECT id, $4, $5, $6, $7, $8 FROM fence RETURNING space
"""
_WRITE_CHUNK = f"""
    WITH fence AS (UPDATE spaces SET epoch = epoch WHERE {FENCE} RETURNING id)
    INSERT INTO chunks SELECT id, $4, $5, $6, $7 FROM fence
    ON CONFLICT (space, sequence, part) DO UPDATE SET checksum = $6, records = $7 RETURNING space
"""
_FINISH = f"UPDATE spaces SET sequence = $4, revision = $5, clock = $6, parts = $7 WHERE {FENCE} RETURNING id"
_SCRUB = (
    f"UPDATE spaces SET unscrubbed = CASE WHEN unscrubbed > $4 THEN unscrubbed ELSE 0 END WHERE {FENCE} RETURNING id"
)
# What the stored checkpoint has replaced is of no use to any owner, so this needs no fence.
_PRUNE = """
    WITH checkpoint AS (SELECT sequence FROM spaces WHERE id = $1), old_chunks AS (
        DELETE FROM chunks WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM chunks WHERE space = $1 AND sequence < (TABLE checkpoint) LIMIT 32
        )) RETURNING 1
    ), old_commits AS (
        DELETE FROM journal WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM journal WHERE space = $1 AND sequence <= (TABLE checkpoint) LIMIT 512
        )) RETURNING 1
    )
    SELECT FROM old_chunks UNION SELECT FROM old_commits
"""
# Only in its own spaces, since another sidecar may be set to keep them longer.
_FORGET = """
    DELETE FROM archive WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM archive WHERE ended_at < $1 AND space IN (SELECT id FROM spaces WHERE owner = $2)
        LIMIT 256 FOR UPDATE SKIP LOCKED
    )) RETURNING 1
"""
_IN_SPACE = "space = (SELECT id FROM spaces WHERE sha256(name) = sha256($1))"


class PostgresStore:
    durable = shared = True

    def __init__(self, database: Database, roster: Roster) -> None:
        self.roster = roster
        self._database = database
        self._claims: dict[str, Claim] = {}

    @classmethod
    async def open(cls, url: str) -> Self:
        try:
            # A connection on which anything fails is cut, so a failure leaves nothing open.
            async with (database := Database(url, CONNECTIONS)).connection(LOAD_SECONDS) as db:
                await layout.migrate(db)
                peer_secret = await db.fetchval("SELECT peer_secret FROM store")
        except StoreError as error:
            raise StartupError(f"cannot open the store {LOCATION}: {error}") from None
        return cls(database, Roster(url, database, peer_secret))

    async def spaces(self) -> list[str]:
        rows = await self._database.fetch("SELECT name FROM spaces WHERE head > 0 ORDER BY id")
        return [name.decode() for (name,) in rows]

    async def load(self, space: str) -> Stored:
        try:
            claim = await self.roster.claim(space)
        except OwnedElsewhere:
            self._claims.pop(space, None)
            raise
        if (earlier := self._claims.get(space)) and earlier.head > claim.head:
            log.error(
                "PostgreSQL has lost %d acknowledged commits of space %r: it was restored, or a standby that was "
                "behind took its place",
                earlier.head - claim.head,
                space,
            )
        self._claims[space] = claim
        if not claim.head:
            return Stored(Position(0, 0, 0.0), [], [])
        async with self._database.connection(LOAD_SECONDS) as db:
            await layout.begin_snapshot(db)
            stored = await layout.load(db, space, await db.fetchrow("SELECT * FROM spaces WHERE id = $1", claim.id))
            await db.execute("COMMIT")
        return stored

    def _claim_on(self, space: str) -> Claim:
        if (claim := self._claims.get(space)) is None:
            raise Deposed(f"this sidecar does not own space {space!r}")
        return claim

    async def _fenced(self, space: str, statement: str, *values: object) -> None:
        claim = self._claim_on(space)
        if not await self._database.fetch(statement, claim.id, claim.epoch, self.roster.me.id, *values):
            raise Deposed(f"this sidecar no longer owns space {space!r}")

    async def confirm(self, space: str) -> None:
        await self._fenced(space, _CONFIRM, self._claim_on(space).head)

    async def release(self, spaces: Collection[str]) -> None:
        if claims := [self._claims.pop(space) for space in spaces if space in self._claims]:
            await self.roster.release(claims)

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        claim = self._claim_on(space)
        row = (sequence, commit.revision, commit.clock, xxh3_64_digest(commit.events), commit.events)
        if commit.archived:
            purged = any(task.purged for task in commit.archived)
            revived = [task.id.encode() for task in commit.archived if task.records is None]
            ended = [
                (task.id.encode(), task.number, task.ended_at, task.status, xxh3_64_digest(task.records), task.records)
                for task in commit.archived
                if task.records is not None
            ]
            columns = zip(*ended, strict=True) if ended else [()] * 6
            await self._fenced(space, _APPEND_AND_ARCHIVE, *row, purged, revived, *columns)
        else:
            await self._fenced(space, _APPEND, *row)
        if self._claims.get(space) is claim:
            self._claims[space] = Claim(claim.id, claim.epoch, sequence)

    async def write_chunk(self, space: str, sequence: int, part: int, chunk: bytes) -> None:
        await self._fenced(space, _WRITE_CHUNK, sequence, part, xxh3_64_digest(chunk), chunk)

    async def finish_checkpoint(self, space: str, position: Position, parts: int) -> None:
        await self._fenced(space, _FINISH, *position, parts)

    async def prune(self, space: str) -> bool:
        return bool(await self._database.fetch(_PRUNE, self._claim_on(space).id))

    async def look_up(self, space: str, task_ids: Collection[str]) -> dict[str, bytes | None]:
        query = f"""SELECT task, checksum, records FROM archive
            WHERE {_IN_SPACE} AND sha256(task) = ANY (ARRAY(SELECT sha256(unnest($2::bytea[]))))"""
        found: dict[str, bytes | None] = dict.fromkeys(task_ids)
        for task, *records in await self._database.fetch(query, space.encode(), [id.encode() for id in task_ids]):
            found[task.decode()] = verified(LOCATION, f"archived task {task.decode()!r}", *records)
        return found

    async def browse(self, space: str, before_number: int, limit: int) -> list[tuple[int, bytes]]:
        query = f"SELECT number, status FROM archive WHERE {_IN_SPACE} AND number < $2 ORDER BY number DESC LIMIT $3"
        return [tuple(row) for row in await self._database.fetch(query, space.encode(), before_number, limit)]

    async def forget_archived(self, ended_before: float) -> bool:
        return bool(await self._database.fetch(_FORGET, ended_before, self.roster.me.id))

    async def scrub(self, space: str, sequence: int) -> None:
        """The rows are gone. When their bytes leave PostgreSQL's files is up to its vacuum and its log."""
        await self._fenced(space, _SCRUB, sequence)

    async def replace(self, pieces: AsyncIterator[Piece]) -> None:
        await self.roster.bury_the_dead()
        async with self._database.connection(None) as db:
            await copying.replace(db, pieces)
        self._claims.clear()

    def is_full(self) -> bool:
        """Its disk cannot be seen from here. A full one fails commits."""
        return False

    async def close(self) -> None:
        self.roster.close()
        self._database.cut()
