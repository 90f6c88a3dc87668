"""Finds the primary among a URL's hosts. No message from here quotes the URL, which may hold a password."""

from collections import deque
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from outrider_server.errors import StoreError

CONNECT_SECONDS = 5.0
# For each of several hosts. Below the heartbeat's own deadline, so that one beat can pass over a silent host.
HOST_SECONDS = 2.0
FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

_MALFORMED = (
    "the store's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, "
    "with special characters percent-encoded"
)
_SESSION = {
    "application_name": "outrider",
    "search_path": "outrider",
    "default_transaction_isolation": "read committed",  # the fence needs an UPDATE to look again after its wait
    "client_min_messages": "warning",  # only a warning tells that a commit did not wait for its standby
    # Neither a frozen sidecar nor a lost host may keep a lock or a connection.
    "lock_timeout": "2s",
    "idle_in_transaction_session_timeout": "30s",
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}


class Connector:
    """asyncpg gives a list of hosts one deadline, which a silent host would use up, so each is tried by itself."""

    def __init__(self, url: str) -> None:
        self._urls = deque(_one_for_each_host(url))
        self._seconds = HOST_SECONDS if len(self._urls) > 1 else CONNECT_SECONDS

    async def connect(self) -> Any:
        *others, last = self._urls
        for url in others:
            try:
                return await self._connect(url)
            except FAILURES:
                continue
        return await self._connect(last)

    async def _connect(self, url: str) -> Any:
        try:
            return await asyncpg.connect(
                url, timeout=self._seconds, server_settings=_SESSION, target_session_attrs=SessionAttribute.primary
            )
        except BaseException as error:
            if self._urls[0] is url:  # the next attempt starts elsewhere, even if this one was cancelled
                self._urls.rotate(-1)
            if isinstance(error, FileNotFoundError):
                raise FileNotFoundError(
                    "no such file: its socket, or the URL's sslrootcert, sslcert or sslkey"
                ) from None
            if isinstance(error, ValueError) and not isinstance(error, FAILURES):
                raise StoreError(_MALFORMED) from None
            raise


def _one_for_each_host(url: str) -> list[str]:
    try:
        netloc = urlsplit(url).netloc
        login, at, hosts = netloc.rpartition("@")
        urls = [url.replace(netloc, login + at + host, 1) for host in hosts.split(",")]
        ports = [urlsplit(url).port for url in urls]  # reading a port checks it
        if 0 not in ports and (all(hosts.split(",")) or not hosts):
            return urls
    except ValueError:
        pass
    raise StoreError(_MALFORMED)
