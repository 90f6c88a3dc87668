import sqlite3

from outrider_core.engine.space import Commit
from outrider_server.stores.sqlite.store import SqliteStore


class MemoryStore(SqliteStore):
    """Nothing is ever recovered from it, so it keeps the archive and no journal."""

    durable = False

    def __init__(self) -> None:
        super().__init__(sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False), "memory")
        self._db.execute("PRAGMA secure_delete = ON")  # it has no files to rewrite after a purge

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        if commit.archived:
            await self._run(self._transaction, self._archive, space, commit)

    def is_full(self) -> bool:
        return False
