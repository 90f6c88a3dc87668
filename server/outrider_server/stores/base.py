"""What every store offers. Each method raises `StoreError` on failure."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from outrider_core.space import Commit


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


class Store(Protocol):
    # False if nothing outlives the process, so that replies need not wait for commits.
    durable: bool

    async def spaces(self) -> list[str]: ...

    async def load(self, space: str) -> Stored: ...

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        """Stores the events and the archived tasks together, durably."""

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

    def is_full(self) -> bool: ...

    async def close(self) -> None: ...
