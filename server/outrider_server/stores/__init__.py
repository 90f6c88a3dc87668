"""Where spaces are kept."""

from pathlib import Path

from outrider_server.errors import StartupError
from outrider_server.stores.base import Snapshot, Store
from outrider_server.stores.memory import MemoryStore
from outrider_server.stores.sqlite import SqliteStore
from outrider_server.stores.sqlite_copy import SqliteSnapshot

__all__ = ["Store", "open_snapshot", "open_store"]


def open_store(location: str, restoring: bool = False) -> Store:
    if location == "memory":
        return MemoryStore()
    return SqliteStore.open(_path(location), restoring)


def open_snapshot(location: str) -> Snapshot:
    """Only reads, so a sidecar may be serving the store."""
    if location == "memory":
        raise StartupError("a `memory` store has no files to back up")
    return SqliteSnapshot(_path(location))


def _path(location: str) -> Path:
    if "://" in location:
        raise StartupError(f"--store takes a file's path or `memory`, not a {location.partition('://')[0]}:// URL")
    return Path(location)
