"""The web console: static pages, and a bridge from HTTP to the operations that every other client calls."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from outrider_server.errors import StartupError
from outrider_server.frontends import listeners
from outrider_server.frontends.grpc.service import Service
from outrider_server.frontends.http.console import _pages
from outrider_server.frontends.http.console._bridge import Bridge
from outrider_server.frontends.http.console._guard import Guard, public_address

# Room for a value of the default largest size, even if all of it is escaped.
_LARGEST_REQUEST = 16 * 1024 * 1024
_GRACE_SECONDS = 0.25


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request is quoted in its error, and may hold anything, a token included."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


@asynccontextmanager
async def serving(
    address: str, public_url: str | None, service: Service, exposure: listeners.Exposure
) -> AsyncIterator[str]:
    """Gives the URL for links, with no slash at its end: `public_url`, or else that of the port that was bound."""
    host, port = listeners.host_and_port("--console", address, exposure)
    public = public_address(public_url) if public_url else None
    guard = Guard(host, public)
    app = web.Application(middlewares=[guard.check], client_max_size=_LARGEST_REQUEST)
    app.on_response_prepare.append(guard.add_headers)
    app.add_routes([*Bridge(service, exposure.gate).routes(), *_pages.routes()])
    runner = web.AppRunner(app, logger=log, access_log=None, shutdown_timeout=_GRACE_SECONDS)
    await runner.setup()
    try:
        bound = "127.0.0.1" if host == "localhost" else host.strip("[]")  # a name could get two different ports
        try:
            await web.TCPSite(runner, bound, port, ssl_context=exposure.tls.for_http if exposure.tls else None).start()
        except OSError as error:
            raise StartupError(f"cannot serve the console on {address}: {error.strerror}") from None
        shown = "localhost" if host in ("0.0.0.0", "[::]") else host
        own = f"{'https' if exposure.tls else 'http'}://{shown}:{runner.addresses[0][1]}"
        yield str(public or own).rstrip("/")
    finally:
        await runner.cleanup()
