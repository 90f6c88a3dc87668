"""Nothing is taken from a store unless it is whole, and in a format that this release knows."""

from collections.abc import Iterable, Sequence
from typing import Any

from xxhash import xxh3_64_digest

from outrider_core.engine.archive import Records
from outrider_core.state.events import FORMAT_VERSION
from outrider_server.errors import StoreError
from outrider_server.stores.base import Position

Rows = Iterable[Sequence[Any]]


def require_known_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(f"it is in format {version}, and this release reads up to {FORMAT_VERSION}; upgrade Outrider")


def corrupt(location: str, cause: str) -> StoreError:
    return StoreError(f"the store {location} is corrupt: {cause}; restore it from a backup")


def verified(location: str, what: str, checksum: bytes, data: bytes) -> bytes:
    if not isinstance(data, bytes) or xxh3_64_digest(data) != checksum:
        raise corrupt(location, f"{what} fails its checksum")
    return data


def whole_checkpoint(location: str, space: str, parts: int, rows: Rows) -> list[bytes]:
    """Each row is a checksum and its records."""
    chunks = [verified(location, f"the checkpoint of space {space!r}", *row) for row in rows]
    if len(chunks) != parts:
        raise corrupt(location, f"the checkpoint of space {space!r} has {len(chunks)} of its {parts} parts")
    return chunks


def whole_journal(location: str, space: str, after: int, rows: Rows) -> list[tuple[Position, bytes]]:
    """Each row is a position's fields, a checksum and its events."""
    journal = []
    for expected, (sequence, revision, clock, checksum, events) in enumerate(rows, after + 1):
        if sequence != expected:
            raise corrupt(location, f"commit {expected} of space {space!r} is missing")
        events = verified(location, f"commit {sequence} of space {space!r}", checksum, events)
        journal.append((Position(sequence, revision, clock), events))
    return journal


def whole_task(location: str, task_id: str, row: Sequence[Any]) -> Records:
    """The row is a checksum and the records, and then the same for the amendments, which may be null."""
    what, (checksum, records, later_checksum, amendments) = f"archived task {task_id!r}", row
    later = b"" if amendments is None else verified(location, what, later_checksum, amendments)
    return verified(location, what, checksum, records), later
