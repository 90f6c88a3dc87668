"""Connections to the primary, on which nothing can hang and no doubtful commit passes for a good one."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import asyncpg

from outrider_server.errors import StoreError
from outrider_server.stores.postgres.connector import FAILURES, Connector

LOCATION = "on PostgreSQL"
STATEMENT_SECONDS = 15.0
IDLE_SECONDS = 60.0


Connection = Any  # asyncpg's, or its pool's proxy; neither can be subscripted at run time, as the stubs demand


class Database:
    def __init__(self, url: str, connections: int) -> None:
        self._deadlines: set[asyncio.Timeout] = set()
        self._pool = asyncpg.create_pool(
            min_size=0,
            max_size=connections,
            max_inactive_connection_lifetime=IDLE_SECONDS,
            connect=Connector(url).connect,
            reset=_leave_as_it_is,
        )

    @contextlib.asynccontextmanager
    async def connection(self, seconds: float | None = STATEMENT_SECONDS) -> AsyncIterator[Connection]:
        """After any failure the connection is cut, since asyncpg's polite ways out hang on a dead network."""
        deadline, notices = asyncio.timeout(seconds), []

        def listen(_: Connection, notice: Any) -> None:
            notices.append(notice.server_source_filename)

        try:
            async with deadline:
                self._deadlines.add(deadline)
                async with (await self._pool).acquire() as connection:
                    connection.add_log_listener(listen)
                    try:
                        yield connection
                        # A commit whose wait for a standby was cancelled succeeds, with only a warning.
                        if "syncrep.c" in notices:
                            raise StoreError("PostgreSQL committed, but stopped waiting for its standby")
                        connection.remove_log_listener(listen)
                    except BaseException:
                        with contextlib.suppress(asyncpg.InterfaceError):  # the pool has taken back a broken one
                            connection.terminate()
                        raise
        except TimeoutError:
            raise StoreError("PostgreSQL did not answer in time") from None
        except FAILURES as error:
            raise StoreError(f"PostgreSQL failed: {error}") from error
        finally:
            self._deadlines.discard(deadline)

    async def fetch(self, statement: str, *values: object, seconds: float = STATEMENT_SECONDS) -> list[Any]:
        """One statement, which is a transaction by itself."""
        async with self.connection(seconds) as connection:
            rows: list[Any] = await connection.fetch(statement, *values)
        return rows

    async def give_up(self) -> None:
        """Fails whatever is in flight, and trusts no connection made so far."""
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
        await (await self._pool).expire_connections()

    async def close(self) -> None:
        (await self._pool).terminate()


async def _leave_as_it_is(_: Connection) -> None:
    """The pool's own reset would cost each commit a second round trip."""
