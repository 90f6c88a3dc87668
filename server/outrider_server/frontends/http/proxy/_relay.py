"""Carrying a request to the upstream and its answer back, changing only what belongs to one hop."""

from collections.abc import AsyncIterator, Container
from urllib.parse import quote

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from outrider_server.frontends.http.proxy._errors import Rejection
from outrider_server.frontends.http.proxy.upstreams import Upstream

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
# Bodies are decompressed on the way, so their encoding and length belong to the hop too.
_OF_THE_HOP = frozenset(
    (
        *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te"),
        *("trailer", "transfer-encoding", "upgrade", "host", "expect", "alt-svc"),
        *("accept-encoding", "content-encoding", "content-length"),
    )
)
# Anthropic may work on a request for about an hour. A caller with less patience ends the call by hanging up.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=65 * 60)
_FAILURES = (aiohttp.ClientError, TimeoutError)


def new_session() -> aiohttp.ClientSession:
    """All callers share it, so it keeps no cookies."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=_TIMEOUT,
        skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        max_field_size=64 * 1024,
    )


def _passed(headers: CIMultiDictProxy[str], dropped: Container[str] = ()) -> CIMultiDict[str]:
    own = _OF_THE_HOP.union(name.strip() for name in headers.get("connection", "").lower().split(","))
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if not ((low := name.lower()) in own or low in dropped or low.startswith("outrider-"))
    )


class Relay:
    def __init__(self, session: aiohttp.ClientSession, upstream: Upstream, path: str, request: web.Request) -> None:
        query = request.rel_url.raw_query_string
        self.url = upstream.url + path + (query and f"?{query}")
        self.task = ""  # named to the caller, who may not have chosen it
        self._session, self._upstream, self._request = session, upstream, request
        self._is_cut = False

    async def send(self, data: bytes) -> aiohttp.ClientResponse:
        request, upstream = self._request, self._upstream
        headers = _passed(request.headers, KEY_HEADERS if upstream.key else ())
        headers.update({"Accept-Encoding": "identity", **upstream.key_header()})
        url = URL(self.url, encoded=True)
        try:
            return await self._session.request(
                request.method, url, data=data or None, headers=headers, allow_redirects=False, proxy=upstream.via
            )
        except _FAILURES as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> Rejection:
        """It does not quote the error, which may quote a key."""
        cause = error.strerror if isinstance(error, aiohttp.ClientConnectorError) else None
        message = (
            f"the upstream {URL(self._upstream.url).origin()} gave no whole answer: {cause or type(error).__name__}"
        )
        return Rejection(504 if isinstance(error, TimeoutError) else 502, "upstream_failed", message)

    def _headers(self, answer: aiohttp.ClientResponse) -> CIMultiDict[str]:
        headers = _passed(answer.headers)
        if self.task:
            headers["Outrider-Task"] = quote(self.task, errors="replace")
        return headers

    async def whole(self, answer: aiohttp.ClientResponse) -> web.Response:
        try:
            body = await answer.read()
        except _FAILURES as error:
            raise self._failure(error) from error
        return web.Response(body=body, status=answer.status, headers=self._headers(answer))

    async def begin(self, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        response = web.StreamResponse(status=answer.status, headers=self._headers(answer))
        await response.prepare(self._request)
        return response

    async def pieces(self, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        try:
            while piece := await answer.content.readany():
                yield piece
        except _FAILURES:
            self._is_cut = True

    async def end(self, response: web.StreamResponse, pieces: AsyncIterator[bytes]) -> web.StreamResponse:
        """A stream that broke off breaks off for the caller too, who would otherwise take it for a whole one."""
        async for piece in pieces:
            await response.write(piece)
        if self._is_cut and self._request.transport:
            self._request.transport.close()
        return response

    async def pass_through(self, data: bytes) -> web.StreamResponse:
        async with await self.send(data) as answer:
            return await self.end(await self.begin(answer), self.pieces(answer))
