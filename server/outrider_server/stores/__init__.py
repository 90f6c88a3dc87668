"""Where spaces are kept: in memory, SQLite or PostgreSQL. It may import the core, and no package of the server."""

import re
from importlib.util import find_spec
from pathlib import Path

from outrider_server.errors import StartupError
from outrider_server.stores.base import Snapshot, Store
from outrider_server.stores.memory import MemoryStore
from outrider_server.stores.sqlite.copying import SqliteSnapshot
from outrider_server.stores.sqlite.store import SqliteStore

__all__ = ["Store", "name_of", "open_snapshot", "open_store"]


async def open_store(location: str, restoring: bool = False) -> Store:
    if location == "memory":
        return MemoryStore()
    if _is_postgres(location):
        from outrider_server.stores.postgres.store import PostgresStore

        return await PostgresStore.open(location)
    return SqliteStore.open(Path(location), restoring)


def open_snapshot(location: str) -> Snapshot:
    """Only reads, so a sidecar may be serving the store."""
    if location == "memory":
        raise StartupError("a `memory` store has no files to back up")
    if _is_postgres(location):
        from outrider_server.stores.postgres.copying import PostgresSnapshot

        return PostgresSnapshot(location)
    return SqliteSnapshot(Path(location))


def name_of(location: str) -> str:
    """For messages. A URL may hold a password."""
    return "on PostgreSQL" if "://" in location else location


def _is_postgres(location: str) -> bool:
    scheme, is_url, _ = location.partition("://")
    if is_url and scheme not in ("postgresql", "postgres"):
        raise StartupError(f"--store takes a file's path, `memory` or a postgresql:// URL, not a {scheme}:// URL")
    if not is_url and re.search(r"^postgres(ql)?:|(^|\s)(host|dbname|password)=", location):
        raise StartupError("--store takes PostgreSQL's address as a URL that starts with postgresql://")
    if is_url and not find_spec("asyncpg"):
        raise StartupError("PostgreSQL needs the extra `postgres`: in Outrider's folder, run pip install '.[postgres]'")
    return bool(is_url)
