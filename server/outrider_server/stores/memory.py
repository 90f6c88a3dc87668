import sqlite3

from outrider_core.engine.space import Commit
from outrider_server.stores import usage
from outrider_server.stores.sqlite import upkeep
from outrider_server.stores.sqlite.store import SqliteStore
from outrider_server.stores.usage import Question, Sum


class MemoryStore(SqliteStore):
    """Nothing is ever recovered from it, so it keeps the archive and no journal."""

    durable = False

    def __init__(self) -> None:
        super().__init__(sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False), "memory")
        self._db.execute("PRAGMA secure_delete = ON")  # it has no files to rewrite after a purge

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        if commit.archived or commit.usage:
            await self._run(self._transaction, self._append_beside_journal, space, sequence, commit)

    async def usage(self, question: Question) -> list[Sum]:
        return await self._run(lambda: usage.sums_in(self._db.execute(usage.asking("usage", question))))

    async def tidy(self) -> bool:
        return await self._run(self._transaction, upkeep.clear_dropped, self._db)

    def is_full(self) -> bool:
        return False

    def concern(self) -> None:
        return None
