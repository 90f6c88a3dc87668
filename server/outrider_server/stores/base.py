"""What every store offers. Each method raises `StoreError` on failure."""

from collections.abc import AsyncIterator, Collection, Iterator
from typing import NamedTuple, Protocol

import msgspec

from outrider_core.engine.space import Commit
from outrider_server.errors import StoreError


class Position(NamedTuple):
    """Where a space stood after a commit."""

    sequence: int
    revision: int
    clock: float


class Stored(NamedTuple):
    """A space as it was kept: its last checkpoint, and the commits since."""

    checkpointed: Position
    chunks: list[bytes]
    journal: list[tuple[Position, bytes]]
    # A purge was committed, and `scrub` has yet to follow it.
    unscrubbed: bool = False


class SpaceStart(msgspec.Struct, tag=1, array_like=True, frozen=True):
    """The pieces that follow belong to this space: its chunks, its journal, and then its archive."""

    name: str
    checkpointed: Position
    unscrubbed: bool


class Chunk(msgspec.Struct, tag=2, array_like=True, frozen=True):
    records: bytes


class Journalled(msgspec.Struct, tag=3, array_like=True, frozen=True):
    position: Position
    events: bytes


class ArchiveRow(msgspec.Struct, tag=4, array_like=True, frozen=True):
    task: str
    number: int
    ended_at: float
    status: bytes
    records: bytes


# A store's contents in a form that belongs to no kind of store. Backups hold these, so never reorder their fields.
Piece = SpaceStart | Chunk | Journalled | ArchiveRow


def pieces_of(space: str, stored: Stored) -> Iterator[Piece]:
    yield SpaceStart(space, stored.checkpointed, stored.unscrubbed)
    yield from map(Chunk, stored.chunks)
    yield from (Journalled(*commit) for commit in stored.journal)


class Owner(NamedTuple):
    """One life of a sidecar that shares a store, and how to reach it."""

    id: str
    address: str
    tls: bool


class OwnedElsewhere(Exception):
    """Another sidecar serves this space. Nothing was done here."""

    def __init__(self, space: str, owner: Owner) -> None:
        super().__init__(f"space {space!r} is served by the sidecar at {owner.address}")
        self.space, self.owner = space, owner


class Deposed(StoreError):
    """The space is no longer this sidecar's, or is not where this sidecar left it. Nothing was written."""


class Snapshot(Protocol):
    """A store as it stood at one instant, however much a sidecar has written since."""

    def pieces(self) -> AsyncIterator[Piece]: ...

    async def close(self) -> None: ...


class Store(Protocol):
    # False if nothing outlives the process, so that replies need not wait for commits.
    durable: bool
    # True if other sidecars use it too, and may take a space at any moment.
    shared: bool

    async def spaces(self) -> list[str]: ...

    async def load(self, space: str) -> Stored:
        """Makes this sidecar the space's owner, and then reads it. Or raises `OwnedElsewhere`."""

    async def confirm(self, space: str) -> None:
        """Raises `Deposed`, as any write would, unless this sidecar still owns the space."""

    async def release(self, spaces: Collection[str]) -> None:
        """Lets any sidecar have these."""

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        """Stores the events and the archived tasks together, durably. A purged one marks the space unscrubbed."""

    async def write_chunk(self, space: str, sequence: int, part: int, chunk: bytes) -> None: ...

    async def finish_checkpoint(self, space: str, position: Position, parts: int) -> None:
        """Makes the chunks written for this position the space's checkpoint."""

    async def prune(self, space: str) -> bool:
        """Deletes a little of what the checkpoint has replaced, and says whether there may be more."""

    async def look_up(self, space: str, task_ids: Collection[str]) -> dict[str, bytes | None]: ...

    async def browse(self, space: str, before_number: int, limit: int) -> list[tuple[int, bytes]]:
        """The numbers and statuses of archived tasks, newest first."""

    async def forget_archived(self, ended_before: float) -> bool:
        """Deletes a few tasks whose retention is over, and says whether there may be more."""

    async def scrub(self, space: str, sequence: int) -> None:
        """Clears all that was deleted from the store's files, and then the mark of purges up to this commit."""

    async def replace(self, pieces: AsyncIterator[Piece]) -> None:
        """Makes these the store's whole contents, or changes nothing. Only for a store that is not being served."""

    def is_full(self) -> bool: ...

    async def close(self) -> None: ...
