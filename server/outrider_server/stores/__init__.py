"""Where spaces are kept."""

from pathlib import Path

from outrider_server.errors import StartupError
from outrider_server.stores.base import Store
from outrider_server.stores.memory import MemoryStore
from outrider_server.stores.sqlite import SqliteStore

__all__ = ["Store", "open_store"]


def open_store(location: str) -> Store:
    if location == "memory":
        return MemoryStore()
    if "://" in location:
        raise StartupError(f"--store takes a file's path or `memory`, not a {location.partition('://')[0]}:// URL")
    return SqliteStore.open(Path(location))
