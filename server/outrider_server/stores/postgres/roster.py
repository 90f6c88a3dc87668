"""Which sidecars are alive, by the database's clock, and who owns which space.

Time decides only when a space may be taken. What makes that safe is the fence on every write.
"""

import secrets
from collections.abc import Collection
from importlib.metadata import version
from typing import Any, NamedTuple

from outrider_server.errors import StoreError
from outrider_server.stores.base import OwnedElsewhere, Owner
from outrider_server.stores.integrity import require_known_format
from outrider_server.stores.postgres.database import Database

# A sidecar that has not been heard from for this long is dead.
LEASE_SECONDS = 3.0
# A space stays this long with an owner that is alive but cannot be reached.
TENURE_SECONDS = 10.0

# Nobody could be heard while PostgreSQL was down.
_IS_DEAD = f"greatest(seen, pg_postmaster_start_time()) < now() - interval '{LEASE_SECONDS} s'"
_OWNERS = f"""
    SELECT name, sidecars.id, address, tls, {_IS_DEAD} AS is_dead
    FROM outrider.spaces JOIN outrider.sidecars ON sidecars.id = owner
    WHERE sha256(name) = ANY (ARRAY(SELECT sha256(unnest($1::bytea[]))))
"""
_CLAIM = """
    INSERT INTO outrider.spaces (name, owner) VALUES ($1, $2) ON CONFLICT (sha256(name)) DO UPDATE
    SET owner = $2, epoch = spaces.epoch + 1, claimed = CASE WHEN spaces.owner = $2 THEN spaces.claimed ELSE now() END
    WHERE spaces.owner IS NULL OR spaces.owner = $2 RETURNING id, epoch, head
"""
_SEIZE = f"""
    WITH seized AS (
        UPDATE outrider.spaces SET owner = $3, epoch = epoch + 1, claimed = now()
        WHERE sha256(name) = sha256($1) AND owner = $2 AND claimed < now() - interval '{TENURE_SECONDS} s' RETURNING 1
    )
    UPDATE outrider.sidecars SET losses = losses + 1 WHERE id = $2 AND EXISTS (SELECT FROM seized) RETURNING 1
"""
# A space that was never written leaves no row.
_RELEASE = """
    WITH blank AS (DELETE FROM outrider.spaces WHERE id = ANY ($1) AND owner = $2 AND head = 0)
    UPDATE outrider.spaces SET owner = NULL WHERE id = ANY ($1) AND owner = $2 AND head > 0
"""


class Claim(NamedTuple):
    """What a write must show: the space's row, the epoch in which it was taken, and its last commit."""

    id: int
    epoch: int
    head: int


class Roster:
    def __init__(self, url: str, database: Database, peer_secret: str) -> None:
        self.peer_secret = peer_secret
        self.me = Owner(secrets.token_hex(8), "", False)
        self._database = database
        self._own_line = Database(url, 1)  # so that no queue of commits can delay a heartbeat
        self._has_given_up = False

    async def join(self, address: str, tls: bool) -> None:
        self.me = Owner(self.me.id, address, tls)
        statement = "INSERT INTO outrider.sidecars VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"
        await self._own_line.fetch(statement, *self.me, version("outrider"), seconds=LEASE_SECONDS)

    async def beat(self) -> int | None:
        """How many spaces have been seized from this sidecar, or None if it has been taken for dead."""
        statement = "UPDATE outrider.sidecars SET seen = now() WHERE id = $1 RETURNING losses"
        rows = await self._own_line.fetch(statement, self.me.id, seconds=LEASE_SECONDS)
        self._has_given_up = False
        return rows[0][0] if rows else None

    async def leave(self) -> None:
        await self._own_line.fetch("DELETE FROM outrider.sidecars WHERE id = $1", self.me.id, seconds=LEASE_SECONDS)

    def give_up(self) -> None:
        """Until the next heartbeat lands. With a standby down, each write would leave a connection waiting for it."""
        self._has_given_up = True
        self._database.cut()

    async def bury_the_dead(self) -> None:
        """Their spaces lose their owner, which shuts the fence on them."""
        await self._database.fetch(
            f"DELETE FROM outrider.sidecars WHERE id IN "
            f"(SELECT id FROM outrider.sidecars WHERE {_IS_DEAD} AND id <> $1 FOR UPDATE SKIP LOCKED)",
            self.me.id,
        )

    async def claim(self, space: str) -> Claim:
        """Commits a new epoch, after which no write of an earlier one can land."""
        for row in await self._database.fetch(_OWNERS, [space.encode()]):
            if row["is_dead"]:
                await self.bury_the_dead()
            elif row["id"] != self.me.id:
                raise OwnedElsewhere(space, _owner(row))
        if self._has_given_up:
            raise StoreError("this sidecar has lost touch with its store")
        await self._require_known_format(space)
        if claimed := await self._database.fetch(_CLAIM, space.encode(), self.me.id):
            return Claim(*claimed[0])
        if winner := (await self.owners([space])).get(space):
            raise OwnedElsewhere(space, winner)
        raise StoreError(f"space {space!r} is changing hands")

    async def _require_known_format(self, space: str) -> None:
        """A newer sidecar may have migrated the store since this one started."""
        [(format,)] = await self._database.fetch("SELECT format FROM outrider.store")
        try:
            require_known_format(format)
        except StoreError as error:
            raise StoreError(f"this sidecar cannot take space {space!r} from its store: {error}") from None

    async def seize(self, space: str, owner: Owner) -> bool:
        """Takes a space from a living owner, unless that has had it only a short time."""
        await self._require_known_format(space)
        return bool(await self._database.fetch(_SEIZE, space.encode(), owner.id, self.me.id))

    async def release(self, claims: Collection[Claim]) -> None:
        await self._database.fetch(_RELEASE, [claim.id for claim in claims], self.me.id)

    async def owners(self, spaces: Collection[str]) -> dict[str, Owner]:
        """Of those that have a living one."""
        rows = await self._database.fetch(_OWNERS, [space.encode() for space in spaces])
        return {row["name"].decode(): _owner(row) for row in rows if not row["is_dead"]}

    async def others(self) -> list[Owner]:
        """The other sidecars that are alive."""
        query = f"SELECT id, address, tls FROM outrider.sidecars WHERE id <> $1 AND NOT {_IS_DEAD}"
        return list(map(_owner, await self._database.fetch(query, self.me.id)))

    async def owned(self) -> set[str]:
        rows = await self._database.fetch("SELECT name FROM outrider.spaces WHERE owner = $1", self.me.id)
        return {name.decode() for (name,) in rows}

    async def orphans(self, most: int) -> list[str]:
        """Chosen at random, so that sidecars share them out."""
        rows = await self._database.fetch(
            "SELECT name FROM outrider.spaces WHERE owner IS NULL ORDER BY random() LIMIT $1", most
        )
        return [name.decode() for (name,) in rows]

    async def count_unserved(self) -> int:
        """The spaces that have no living owner."""
        query = f"""SELECT count(*) FROM outrider.spaces LEFT JOIN outrider.sidecars ON sidecars.id = owner
            WHERE head > 0 AND (owner IS NULL OR {_IS_DEAD})"""
        return int((await self._database.fetch(query))[0][0])

    async def sidecars(self) -> list[Any]:
        return await self._database.fetch(
            f"""SELECT id, address, version, extract(epoch FROM started)::float8 AS started_at,
                NOT {_IS_DEAD} AS alive FROM outrider.sidecars ORDER BY address, started"""
        )

    async def ownership(self, after: str, most: int) -> list[tuple[str, str]]:
        """Spaces in the order of their names, each with its owner's id or an empty one."""
        query = (
            "SELECT name, coalesce(owner, '') FROM outrider.spaces WHERE head > 0 AND name > $1 ORDER BY name LIMIT $2"
        )
        return [(name.decode(), owner) for name, owner in await self._database.fetch(query, after.encode(), most)]

    def close(self) -> None:
        self._own_line.cut()


def _owner(row: Any) -> Owner:
    return Owner(row["id"], row["address"], row["tls"])
