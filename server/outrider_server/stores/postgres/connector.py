"""Finds the primary among a URL's hosts. No message from here quotes the URL, which may hold a password."""

import asyncio
import functools
import logging
import re
from collections import deque
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from outrider_server.errors import StoreError

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5.0
# For each of several hosts. Below the heartbeat's own deadline, so that one beat can pass over a silent host.
HOST_SECONDS = 2.0
FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

_MALFORMED = (
    "the store's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, "
    "with special characters percent-encoded"
)
# asyncpg would send libpq's own options to the server, which rejects them. Outrider has deadlines of its own.
_NOT_NEEDED = re.compile(
    r"connect_timeout|keepalives\w*|tcp_user_timeout|fallback_application_name|load_balance_hosts|sslcompression"
    r"|sslsni|sslcertmode|gssdelegation|target_session_attrs|(min|max)_protocol_version"
)
# These ask for a check that asyncpg cannot make.
_NOT_HONOURED = re.compile("channel_binding|gssencmode|require_auth|requirepeer|sslcrldir|hostaddr")
# They are set after connecting, and only on a connection that is ours alone. No promise depends on them.
_SESSION = {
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
        self._urls = deque(_one_for_each_host(_without_libpq_options(url)))
        self._seconds = HOST_SECONDS if len(self._urls) > 1 else _connect_seconds(url)
        self._is_direct: dict[str, bool] = {}

    async def connect(self) -> Any:
        *others, last = self._urls
        for url in others:
            try:
                return await self._connect(url)
            except FAILURES:
                continue
        return await self._connect(last)

    async def _open(self, url: str) -> Any:
        """A pooler may give each transaction to another backend, which has neither our statements nor our settings."""
        is_cached = self._is_direct.get(url, False)
        connection = await asyncpg.connect(
            url,
            server_settings={"application_name": "outrider"},
            target_session_attrs=SessionAttribute.primary,
            statement_cache_size=100 if is_cached else 0,
        )
        try:
            # A pooler makes up the process id that it gives its client.
            self._is_direct[url] = connection.get_server_pid() == await connection.fetchval("SELECT pg_backend_pid()")
            if self._is_direct[url] == is_cached:
                if is_cached:
                    await connection.execute("".join(f"SET {name} = '{value}';" for name, value in _SESSION.items()))
                return connection
        except BaseException:
            connection.terminate()
            raise
        await connection.close()
        return await self._open(url)

    async def _connect(self, url: str) -> Any:
        try:
            async with asyncio.timeout(self._seconds):
                return await self._open(url)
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


def _connect_seconds(url: str) -> float:
    given = dict(parse_qsl(url.partition("?")[2])).get("connect_timeout", "")
    return float(given) if given.isdecimal() and int(given) else CONNECT_SECONDS


@functools.cache  # so that it warns once
def _without_libpq_options(url: str) -> str:
    base, _, query = url.partition("?")
    kept = []
    for option in filter(None, query.split("&")):
        name, _, value = option.partition("=")
        if not _NOT_HONOURED.fullmatch(name):
            kept += [] if _NOT_NEEDED.fullmatch(name) else [option]
        elif value not in ("disable", "prefer"):
            log.warning("the option %s in the store's URL is not applied; sslmode=verify-full checks the server", name)
    return f"{base}?{'&'.join(kept)}" if kept else base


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
