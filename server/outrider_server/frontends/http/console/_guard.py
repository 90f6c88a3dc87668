"""Keeping other sites' pages out, which a browser would otherwise let reach a port on loopback."""

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from outrider_server.errors import StartupError
from outrider_server.frontends.http.listener import is_own_host

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def public_address(text: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query or url.fragment:
        raise StartupError("--console-url takes an address such as https://outrider.example.com, with at most a path")
    return url


class Guard:
    def __init__(self, bound_host: str, public: URL | None) -> None:
        self._names = {"localhost", bound_host.lower(), *([public.raw_host or ""] if public else [])}
        self._public_origin = str(public.origin()) if public else None

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if not is_own_host(host, self._names):
            raise web.HTTPMisdirectedRequest(text="the console is not served by that name; name it with --console-url")
        if request.headers.get("Origin") not in (None, f"{request.scheme}://{host}", self._public_origin):
            raise web.HTTPForbidden(text="the console answers only its own pages; behind a proxy, set --console-url")
        return await handler(request)

    async def add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
