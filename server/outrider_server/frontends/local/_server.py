"""The channel's sockets: those that were asked for, and one beside each loopback port."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from outrider import _local
from outrider_core.settings import Limits
from outrider_server.api.entry import Entry
from outrider_server.errors import StartupError
from outrider_server.frontends import listeners, methods
from outrider_server.frontends.local._connection import Connection, Service

log = logging.getLogger(__name__)

_BACKLOG = 4096
_EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "[::]": "127.0.0.1"}


class LocalServer:
    def __init__(self, entry: Entry, limits: Limits, more: Mapping[str, methods.Answer]) -> None:
        """`more` are methods that only this channel has."""
        answers = {**methods.by_path(entry), **more}
        self._service = Service(entry, answers, methods.largest_request(limits), 4 * limits.waiters, set())
        self._sockets: dict[str, socket.socket] = {}
        self._servers: list[asyncio.AbstractServer] = []

    def bind(self, address: str, cleanup: AsyncExitStack) -> str:
        path = Path(address.removeprefix(_local.SCHEME))
        listeners.claim_socket(path, cleanup)
        try:
            self._bind(str(path))
        except OSError as error:
            raise StartupError(f"cannot listen on {address}: {error.strerror}") from None
        return address

    def bind_beside(self, address: str) -> None:
        """Having the port gives the right to its path. A failure costs only speed, since clients then use gRPC."""
        host, _, port = address.rpartition(":")
        if path := _local.path_beside(f"{_EVERY_INTERFACE.get(host, host)}:{port}"):
            try:
                Path(_local.folder()).mkdir(0o700, exist_ok=True)
                if not _local.is_private(_local.folder()):
                    raise PermissionError(f"{_local.folder()} is not this user's private folder")
                self._bind(path)
            except OSError as error:
                log.warning("clients on this host will use gRPC, since the local channel cannot be opened: %s", error)

    def _bind(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)
        self._sockets[path] = listener = socket.socket(socket.AF_UNIX)
        with listeners.for_owner_and_group():
            listener.bind(path)

    async def start(self) -> None:
        for listener in self._sockets.values():
            serving = asyncio.get_running_loop().create_unix_server(
                lambda: Connection(self._service), sock=listener, backlog=_BACKLOG
            )
            self._servers.append(await serving)

    async def stop(self, grace: float) -> None:
        """Calls that are under way get `grace` seconds to be answered."""
        for path in self._sockets:
            with contextlib.suppress(OSError):
                os.unlink(path)
        for listener in self._servers or self._sockets.values():
            listener.close()
        connections = list(self._service.connections)
        if calls := [call for connection in connections for call in connection.calls.values()]:
            await asyncio.wait(calls, timeout=grace)
        for connection in connections:
            connection.transport.close()
