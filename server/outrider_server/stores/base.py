"""What every store offers. Each method raises `StoreError` on failure."""

import math
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

import msgspec

from outrider.v1.cluster_pb2 import Concern
from outrider_core.engine.archive import Records
from outrider_core.engine.space import Commit
from outrider_core.state.events import Label
from outrider_server.errors import StoreError
from outrider_server.stores.usage import Question, Sum, UsageRow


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
    next_due: float = math.inf  # the first timer of an archived task
    used_before: int = 0  # the highest revision of any space that was deleted from the store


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
    due: float = 0.0


# A store's contents in a form that belongs to no kind of store. Backups hold these, so never reorder their fields.
Piece = SpaceStart | Chunk | Journalled | ArchiveRow | UsageRow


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

    @property
    def failure(self) -> str:
        """Why it can no longer be used at all, or else empty."""

    async def spaces(self) -> list[str]: ...

    async def load(self, space: str) -> Stored:
        """Makes this sidecar the space's owner, and then reads it. Or raises `OwnedElsewhere`."""

    async def confirm(self, space: str) -> None:
        """Raises `Deposed`, as any write would, unless this sidecar still owns the space."""

    async def release(self, spaces: Collection[str]) -> None:
        """Lets any sidecar have these."""

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        """Stores all of the commit together, durably. A purged task marks the space unscrubbed."""

    async def write_chunk(self, space: str, sequence: int, part: int, chunk: bytes) -> None: ...

    async def finish_checkpoint(self, space: str, position: Position, parts: int) -> None:
        """Makes the chunks written for this position the space's checkpoint."""

    async def prune(self, space: str) -> bool:
        """Deletes a little of what the checkpoint has replaced, and says whether there may be more."""

    async def look_up(self, space: str, task_ids: Collection[str]) -> dict[str, Records | None]: ...

    async def browse(
        self, space: str, before: int, limit: int, only_unfinished: bool = False
    ) -> list[tuple[int, bytes]]:
        """The numbers and statuses of archived tasks, newest first."""

    async def soonest_due(self, space: str, limit: int) -> list[tuple[str, float]]:
        """Unfinished archived tasks, each with its first timer, in that order."""

    async def forget_archived(self, ended_before: float) -> Counter[str]:
        """Deletes a few tasks whose retention is over, and says how many in each space."""

    async def drop(self, space: str, revision: int) -> None:
        """Deletes a space at once, and leaves its rows for `tidy`."""

    async def tidy(self) -> bool:
        """Clears away a little of what is no longer needed, and says whether there may be more."""

    async def recall_time(self) -> float:
        """What `note_time` was last given, or 0."""

    async def note_time(self, time: float) -> None: ...

    async def usage(self, question: Question) -> list[Sum]: ...

    async def forget_usage(self, space: str, labels: Sequence[Label]) -> None:
        """The space's spending under these labels comes to count as spending under none."""

    async def scrub(self, space: str, sequence: int) -> None:
        """Clears all that was deleted from the store's files, and then the mark of purges up to this commit."""

    async def replace(self, pieces: AsyncIterator[Piece]) -> None:
        """Makes these the store's whole contents, or changes nothing. Only for a store that is not being served."""

    def is_full(self) -> bool: ...

    def concern(self) -> Concern | None:
        """A warning if the store's disk is filling up."""

    async def close(self) -> None: ...
