"""What every HTTP front end shares: starting a listener, and translating to and from the entry."""

import ipaddress
import logging
import re
import socket
from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from outrider_server.api.auth import Headers
from outrider_server.api.failures import Code
from outrider_server.errors import StartupError
from outrider_server.frontends.tls import Tls

_GRACE_SECONDS = 0.25
_BACKLOG = 1_024


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Keeps malformed requests out of the log. Their errors quote them, and they may hold a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


@asynccontextmanager
async def listening(app: web.Application, what: str, host: str, port: int, tls: Tls | None) -> AsyncIterator[str]:
    """Serves `app` at an address that `listeners.host_and_port` has passed. Gives its URL, with the real port."""
    # A handler is cancelled when its caller hangs up, as over gRPC.
    runner = web.AppRunner(app, logger=log, access_log=None, shutdown_timeout=_GRACE_SECONDS, handler_cancellation=True)
    await runner.setup()
    context = tls.for_http if tls else None
    try:
        try:
            if host == "[::]" and socket.has_dualstack_ipv6():  # asyncio would leave IPv4 callers out
                both = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
                await web.SockSite(runner, both, ssl_context=context, backlog=_BACKLOG).start()
            else:  # `localhost` has two addresses, and port 0 could give each a different port
                bound = "127.0.0.1" if host == "localhost" else host.strip("[]")
                await web.TCPSite(runner, bound, port, ssl_context=context, backlog=_BACKLOG).start()
        except OSError as error:
            raise StartupError(f"cannot serve {what} on {host}:{port}: {error.strerror}") from None
        yield f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def is_own_host(host: str, names: Container[str]) -> bool:
    """A stranger can point a name at this port, but not an IP address. The port may differ behind a tunnel."""
    name = re.sub(r":\d+\Z", "", host.lower())
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return name in names
    return True


def headers_of(request: web.Request) -> Headers:
    return lambda: [(name.lower(), value) for name, value in request.headers.items()]


def failure_response(code: Code, message: str) -> web.Response:
    challenge = {"WWW-Authenticate": "Bearer"} if code.http == 401 else None
    return web.Response(text=message, status=code.http, headers=challenge)
