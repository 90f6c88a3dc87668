"""Every write is one statement, which first updates the space's row and does nothing unless that matched."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from typing import Self

from xxhash import xxh3_64_digest

from outrider_core.engine.archive import Records
from outrider_core.engine.space import Commit
from outrider_core.state.events import Label
from outrider_server.errors import StartupError, StoreError
from outrider_server.stores import usage
from outrider_server.stores.base import Deposed, OwnedElsewhere, Piece, Position, Stored
from outrider_server.stores.integrity import whole_task
from outrider_server.stores.postgres import copying, layout
from outrider_server.stores.postgres.database import LOCATION, Database
from outrider_server.stores.postgres.roster import Claim, Roster
from outrider_server.stores.usage import Question, Sum

log = logging.getLogger(__name__)

CONNECTIONS = 8
LOAD_SECONDS = 120.0

# A SELECT would not do: it neither waits for a takeover in progress, nor fails on a primary that has been replaced.
FENCE = "id = $1 AND epoch = $2 AND owner = $3"
_CONFIRM = f"UPDATE outrider.spaces SET epoch = epoch WHERE {FENCE} AND head = $4 RETURNING id"
_APPEND = f"""
    WITH fence AS (UPDATE outrider.spaces SET head = $4 WHERE {FENCE} AND head = $4::bigint - 1 RETURNING id)
    INSERT INTO outrider.journal SELECT id, $4, $5, $6, $7, $8 FROM fence RETURNING space
"""
_USAGE_ROWS = """SELECT added.* FROM fence, unnest(
    $22::bigint[], $23::integer[], $24::bigint[], $25::bytea[], $26::bytea[], $27::bytea[], $28::bytea[], $29::bytea[],
    $30::bigint[], $31::bigint[]
) AS added"""
_APPEND_AND_MORE = f"""
    WITH fence AS (
        UPDATE outrider.spaces SET head = $4, unscrubbed = CASE WHEN $9 THEN $4 ELSE unscrubbed END
        WHERE {FENCE} AND head = $4::bigint - 1 RETURNING id
    ), revived AS (
        DELETE FROM outrider.archive USING fence
        WHERE space = fence.id AND sha256(task) = ANY (ARRAY(SELECT sha256(unnest($10::bytea[]))))
    ), archived AS (
        INSERT INTO outrider.archive SELECT fence.id, ended.* FROM fence, unnest(
            $11::bytea[], $12::bigint[], $13::float8[], $14::bytea[], $15::bytea[], $16::bytea[], $17::float8[]
        ) AS ended
        ON CONFLICT (space, sha256(task)) DO UPDATE SET (number, ended_at, status, due, {layout.RECORDS}) = (
            excluded.number, excluded.ended_at, excluded.status, excluded.due, excluded.checksum, excluded.records,
            NULL, NULL
        )
    ), amended AS (
        UPDATE outrider.archive SET status = later.status, amendments_checksum = later.checksum, amendments = events
        FROM fence, unnest($18::bytea[], $19::bytea[], $20::bytea[], $21::bytea[])
            AS later (task, status, checksum, events)
        WHERE space = fence.id AND sha256(archive.task) = sha256(later.task)
    ), used AS ({usage.adding("outrider.usage", _USAGE_ROWS, "least")})
    INSERT INTO outrider.journal SELECT id, $4, $5, $6, $7, $8 FROM fence RETURNING space
"""
_DROP = f"""
    WITH fence AS (DELETE FROM outrider.spaces WHERE {FENCE} RETURNING id), noted AS (
        UPDATE outrider.store SET used_before = greatest(used_before, $4) FROM fence
    )
    INSERT INTO outrider.dropped SELECT id FROM fence RETURNING id
"""
_CLEAR_DROPPED = """
    DELETE FROM outrider.{0} WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM outrider.{0} WHERE space = $1 LIMIT 256 FOR UPDATE SKIP LOCKED
    )) RETURNING 1
"""
_WRITE_CHUNK = f"""
    WITH fence AS (UPDATE outrider.spaces SET epoch = epoch WHERE {FENCE} RETURNING id)
    INSERT INTO outrider.chunks SELECT id, $4, $5, $6, $7 FROM fence
    ON CONFLICT (space, sequence, part) DO UPDATE SET checksum = $6, records = $7 RETURNING space
"""
_FINISH = f"UPDATE outrider.spaces SET sequence = $4, revision = $5, clock = $6, parts = $7 WHERE {FENCE} RETURNING id"
_SCRUB = f"""UPDATE outrider.spaces SET unscrubbed = CASE WHEN unscrubbed > $4 THEN unscrubbed ELSE 0 END
    WHERE {FENCE} RETURNING id"""
# What the stored checkpoint has replaced is of no use to any owner, so this needs no fence.
_PRUNE = """
    WITH checkpoint AS (SELECT sequence FROM outrider.spaces WHERE id = $1), old_chunks AS (
        DELETE FROM outrider.chunks WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outrider.chunks WHERE space = $1 AND sequence < (TABLE checkpoint) LIMIT 32
        )) RETURNING 1
    ), old_commits AS (
        DELETE FROM outrider.journal WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outrider.journal WHERE space = $1 AND sequence <= (TABLE checkpoint) LIMIT 512
        )) RETURNING 1
    )
    SELECT FROM old_chunks UNION SELECT FROM old_commits
"""
# Only in its own spaces, since another sidecar may be set to keep them longer.
_FORGET = """
    DELETE FROM outrider.archive WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM outrider.archive
        WHERE ended_at < $1 AND space IN (SELECT id FROM outrider.spaces WHERE owner = $2)
        LIMIT 256 FOR UPDATE SKIP LOCKED
    )) RETURNING (SELECT name FROM outrider.spaces WHERE id = space)
"""
_IN_SPACE = "space = (SELECT id FROM outrider.spaces WHERE sha256(name) = sha256($1))"


class PostgresStore:
    durable = shared = True
    failure = ""  # it may always come back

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
                peer_secret = await db.fetchval("SELECT peer_secret FROM outrider.store")
        except StoreError as error:
            raise StartupError(f"cannot open the store {LOCATION}: {error}") from None
        return cls(database, Roster(url, database, peer_secret))

    async def spaces(self) -> list[str]:
        rows = await self._database.fetch("SELECT name FROM outrider.spaces WHERE head > 0 ORDER BY id")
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
            [(used_before,)] = await self._database.fetch("SELECT used_before FROM outrider.store")
            return Stored(Position(0, 0, 0.0), [], [], used_before=used_before)
        async with self._database.connection(LOAD_SECONDS) as db:
            await layout.begin_snapshot(db)
            stored = await layout.load(
                db, space, await db.fetchrow("SELECT * FROM outrider.spaces WHERE id = $1", claim.id)
            )
            await db.execute("COMMIT")
        soonest = await self.soonest_due(space, 1)
        return stored._replace(next_due=soonest[0][1]) if soonest else stored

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
        if commit.archived or commit.usage:
            await self._fenced(space, _APPEND_AND_MORE, *row, *_beside_journal(space, commit))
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

    async def look_up(self, space: str, task_ids: Collection[str]) -> dict[str, Records | None]:
        query = f"""SELECT task, {layout.RECORDS} FROM outrider.archive
            WHERE {_IN_SPACE} AND sha256(task) = ANY (ARRAY(SELECT sha256(unnest($2::bytea[]))))"""
        found: dict[str, Records | None] = dict.fromkeys(task_ids)
        for task, *stored in await self._database.fetch(query, space.encode(), [id.encode() for id in task_ids]):
            found[task.decode()] = whole_task(LOCATION, task.decode(), stored)
        return found

    async def browse(
        self, space: str, before: int, limit: int, only_unfinished: bool = False
    ) -> list[tuple[int, bytes]]:
        query = f"""SELECT number, status FROM outrider.archive WHERE {_IN_SPACE} AND number < $2
            {"AND due > 0" if only_unfinished else ""} ORDER BY number DESC LIMIT $3"""
        return [tuple(row) for row in await self._database.fetch(query, space.encode(), before, limit)]

    async def soonest_due(self, space: str, limit: int) -> list[tuple[str, float]]:
        query = f"SELECT task, due FROM outrider.archive WHERE {_IN_SPACE} AND due > 0 ORDER BY due LIMIT $2"
        return [(task.decode(), due) for task, due in await self._database.fetch(query, space.encode(), limit)]

    async def forget_archived(self, ended_before: float) -> Counter[str]:
        rows = await self._database.fetch(_FORGET, ended_before, self.roster.me.id)
        return Counter(name.decode() for (name,) in rows)

    async def drop(self, space: str, revision: int) -> None:
        await self._fenced(space, _DROP, revision)
        self._claims.pop(space, None)

    async def tidy(self) -> bool:
        for (space_id,) in await self._database.fetch("SELECT id FROM outrider.dropped ORDER BY random() LIMIT 1"):
            for table in ("archive", "chunks", "journal"):
                if await self._database.fetch(_CLEAR_DROPPED.format(table), space_id):
                    return True
            left = " AND ".join(
                f"NOT EXISTS (SELECT FROM outrider.{it} WHERE space = $1)" for it in ("archive", "chunks", "journal")
            )
            return bool(
                await self._database.fetch(
                    f"DELETE FROM outrider.dropped WHERE id = $1 AND {left} RETURNING 1", space_id
                )
            )
        return False

    async def recall_time(self) -> float:
        return float((await self._database.fetch("SELECT trusted_time FROM outrider.store"))[0][0])

    async def note_time(self, time: float) -> None:
        await self._database.fetch("UPDATE outrider.store SET trusted_time = $1", time)

    async def usage(self, question: Question) -> list[Sum]:
        return usage.sums_in(await self._database.fetch(usage.asking("outrider.usage", question), seconds=LOAD_SECONDS))

    async def forget_usage(self, space: str, labels: Sequence[Label]) -> None:
        statement = "DELETE FROM outrider.usage WHERE shape IN ($1, $2) AND space = $3 AND position($4 IN labels) > 0"
        for values in usage.forgetting(space, labels):
            await self._database.fetch(statement, *values)

    async def scrub(self, space: str, sequence: int) -> None:
        """The rows are gone. When their bytes leave PostgreSQL's files is up to its vacuum and its log."""
        emptied = "DELETE FROM outrider.usage WHERE space = $1 AND tokens = 0 AND cost = 0"
        await self._database.fetch(emptied, space.encode(), seconds=LOAD_SECONDS)
        await self._fenced(space, _SCRUB, sequence)

    async def replace(self, pieces: AsyncIterator[Piece]) -> None:
        await self.roster.bury_the_dead()
        async with self._database.connection(None) as db:
            await copying.replace(db, pieces)
        self._claims.clear()

    def is_full(self) -> bool:
        """Its disk cannot be seen from here. A full one fails commits."""
        return False

    def concern(self) -> None:
        return None

    async def close(self) -> None:
        self.roster.close()
        self._database.cut()


def _beside_journal(space: str, commit: Commit) -> Iterator[object]:
    """The values of `_APPEND_AND_MORE` from the ninth on."""
    yield any(task.purged for task in commit.archived)
    yield [task.id.encode() for task in commit.archived if task.records is None]
    whole, amendments = [], []
    for task in commit.archived:
        if task.records is not None:
            content = (task.status, xxh3_64_digest(task.records), task.records)
            if task.is_amendment:
                amendments.append((task.id.encode(), *content))
            else:
                whole.append((task.id.encode(), task.number, task.ended_at, *content, task.due))
    tables: list[tuple[Sequence[Sequence[object]], int]] = [
        (whole, 7),
        (amendments, 4),
        (usage.rows_of(space, commit.usage), 10),
    ]
    for rows, width in tables:
        yield from zip(*rows, strict=True) if rows else [()] * width
