"""The web console: static pages, and a bridge from HTTP to the operations that every other client calls."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from outrider_server.api.entry import Entry
from outrider_server.frontends import listeners
from outrider_server.frontends.http.console import _bridge, _pages
from outrider_server.frontends.http.console._guard import Guard, public_address
from outrider_server.frontends.http.listener import listening

# Room for a value of the default largest size, even if all of it is escaped.
_LARGEST_REQUEST = 16 * 1024 * 1024


@asynccontextmanager
async def serving(address: str, url: str | None, entry: Entry, exposure: listeners.Exposure) -> AsyncIterator[str]:
    """Gives the URL for links, with no slash at its end: `url`, or else that of the port that was bound."""
    host, port = listeners.host_and_port("--console", address, exposure)
    public = public_address(url) if url else None
    guard = Guard(host, public)
    app = web.Application(middlewares=[guard.check], client_max_size=_LARGEST_REQUEST)
    app.on_response_prepare.append(guard.add_headers)
    app.add_routes([*_bridge.routes(entry), *_pages.routes()])
    async with listening(app, "the console", host, port, exposure.tls) as bound:
        own = bound.replace(host, "localhost", 1) if host in ("0.0.0.0", "[::]") else bound
        yield str(public or own).rstrip("/")
