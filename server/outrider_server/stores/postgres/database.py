"""Connections to the primary, on which nothing can hang and no doubtful commit passes for a good one."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

from outrider_server.errors import StoreError
from outrider_server.stores.postgres.connector import FAILURES, Connector

LOCATION = "on PostgreSQL"
STATEMENT_SECONDS = 15.0
IDLE_SECONDS = 60.0

Connection = Any  # asyncpg's, which cannot be subscripted at run time, as the stubs demand


class Database:
    """asyncpg's pool would triple the sidecar's cost of a statement, and hold up each commit's replies."""

    def __init__(self, url: str, connections: int) -> None:
        self._connector = Connector(url)
        self._room = asyncio.Semaphore(connections)
        self._idle: deque[tuple[Connection, float]] = deque()  # with the time of its last use, latest last
        self._doubtful: set[Connection] = set()
        self._deadlines: set[asyncio.Timeout] = set()

    @contextlib.asynccontextmanager
    async def connection(self, seconds: float | None = STATEMENT_SECONDS) -> AsyncIterator[Connection]:
        """After any failure the connection is cut, since asyncpg's polite ways out hang on a dead network."""
        deadline, connection = asyncio.timeout(seconds), None
        self._deadlines.add(deadline)
        try:
            async with deadline, self._room:
                connection = self._take_idle() or await self._connect()
                yield connection
                if connection in self._doubtful:
                    raise StoreError("PostgreSQL committed, but stopped waiting for its standby")
                self._idle.append((connection, time.monotonic()))
                connection = None
        except TimeoutError:
            raise StoreError("PostgreSQL did not answer in time") from None
        except FAILURES as error:
            raise StoreError(f"PostgreSQL failed: {error}") from error
        finally:
            self._deadlines.discard(deadline)
            if connection:
                self._doubtful.discard(connection)
                connection.terminate()

    def _take_idle(self) -> Connection | None:
        self._cut_idle(time.monotonic() - IDLE_SECONDS)
        while self._idle:
            if not (connection := self._idle.pop()[0]).is_closed():
                return connection
        return None

    def _cut_idle(self, since: float) -> None:
        while self._idle and self._idle[0][1] <= since:
            self._idle.popleft()[0].terminate()

    async def _connect(self) -> Connection:
        connection = await self._connector.connect()
        connection.add_log_listener(self._note_doubt)
        return connection

    def _note_doubt(self, connection: Connection, notice: Any) -> None:
        """A commit whose wait for a standby was cancelled succeeds, with only a warning."""
        if notice.server_source_filename == "syncrep.c":
            self._doubtful.add(connection)

    async def fetch(self, statement: str, *values: object, seconds: float = STATEMENT_SECONDS) -> list[Any]:
        """One statement, which is a transaction by itself."""
        async with self.connection(seconds) as connection:
            rows: list[Any] = await connection.fetch(statement, *values)
        return rows

    def cut(self) -> None:
        """Fails whatever is in flight, and trusts no connection made so far."""
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
        self._cut_idle(time.monotonic())
