"""The proxy's listener, and the path of each request: admit it, find whose it is, and meter it or let it pass."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import aiohttp
from aiohttp import web

from outrider import AsyncClient
from outrider.adapters._shared.memory import Recent, TaskMemory
from outrider.adapters._shared.options import Options as MeterOptions
from outrider.errors import AccessDenied, OutriderError
from outrider_server.errors import StartupError
from outrider_server.frontends import listeners
from outrider_server.frontends.http.listener import is_own_host, listening
from outrider_server.frontends.http.proxy._bodies import read_body, read_model_request
from outrider_server.frontends.http.proxy._callers import Access, Admit, Caller, Callers, program_of
from outrider_server.frontends.http.proxy._conversations import Conversation, ConversationMeter, Turn
from outrider_server.frontends.http.proxy._errors import Rejection, rejection_of, response_for
from outrider_server.frontends.http.proxy._metering import MeteredCall, require_no_limit
from outrider_server.frontends.http.proxy._relay import KEY_HEADERS, Relay, new_session
from outrider_server.frontends.http.proxy._routes import Route, provider_in, route_of
from outrider_server.frontends.http.proxy.upstreams import Upstream

_MOST_CONVERSATIONS = 4_000
# How long a call waits for held room or through a pause. Claude Code gives up after 300 s of silence.
_WAIT_SECONDS = 240.0
_LAST_SETTLEMENTS_SECONDS = 5.0
_NO_TURN = Turn(0, "", False, False, (), "", "", False)


@dataclass(frozen=True)
class Options:
    upstreams: Mapping[str, Upstream]
    admit: Admit
    stream_usage: bool = True
    shadow: bool = False
    program: str = ""  # what is calling, where that is known and it does not say
    # These are told of each billable call that leaves, and of each that is stopped, with the reason and the message.
    on_call: Callable[[], None] = lambda: None
    on_stop: Callable[[str, str], None] = lambda reason, message: None


@asynccontextmanager
async def serving(address: str, options: Options, exposure: listeners.Exposure) -> AsyncIterator[str]:
    """Gives its URL."""
    host, port = listeners.host_and_port("--proxy", address, exposure)
    is_guarded = exposure.gate or (exposure.tls and exposure.tls.is_mutual) or listeners.is_loopback(host)
    if not is_guarded and any(upstream.key for upstream in options.upstreams.values()):
        raise StartupError(f"--proxy {address} would let other hosts spend the key that it holds; pass --tokens")
    async with new_session() as session:
        proxy = _Proxy(options, session, host, has_tokens=bool(exposure.gate))
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", proxy.answer)
        try:
            async with listening(app, "the proxy", host, port, exposure.tls) as url:
                yield url
        finally:
            if proxy.handlers:  # they have been cancelled, and are settling their calls
                await asyncio.wait(proxy.handlers, timeout=_LAST_SETTLEMENTS_SECONDS)


class _Proxy:
    def __init__(self, options: Options, session: aiohttp.ClientSession, host: str, has_tokens: bool) -> None:
        self.handlers: set[asyncio.Task[object]] = set()
        self._options, self._session, self._host, self._has_tokens = options, session, host, has_tokens
        self._callers = Callers()
        self._meters: Recent[tuple[object, str], ConversationMeter] = Recent()
        self._conversations: Recent[tuple[str, str, str], Conversation] = Recent(_MOST_CONVERSATIONS)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        handler = asyncio.current_task()
        assert handler
        self.handlers.add(handler)
        try:
            return await self._serve(request)
        except (Rejection, OutriderError) as error:
            rejection = error if isinstance(error, Rejection) else rejection_of(error)
            if rejection.is_stop:
                self._options.on_stop(rejection.code, str(rejection))
            program = program_of(request.headers) or self._options.program or request.headers.get("outrider-agent", "")
            return response_for(rejection, provider_in(request.rel_url.raw_path), program)
        finally:
            self.handlers.discard(handler)

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        if not self._has_tokens:
            self._keep_pages_out(request.headers)
        route = route_of(request.method, request.rel_url.raw_path)
        upstream = self._options.upstreams[route.provider]
        access, credential = self._admit(request.headers, upstream)
        if request.headers.get("upgrade", "").lower() == "websocket":  # Codex falls back at once on this status
            raise Rejection(426, "unmetered", "a WebSocket cannot be metered; use HTTP")
        relay = Relay(self._session, upstream, route.path, request)
        if route.exchange:
            call, caller = await self._prepare(request, route, access, credential, relay)
            return await call.run(self._options.on_call, partial(self._callers.remember_response, caller))
        if upstream.key and not route.is_harmless:
            raise Rejection(403, "unmetered", f"{route.name} is not metered, so the sidecar's key does not go with it")
        if not route.is_free:
            caller = self._callers.identify(request.headers, access, route.task, credential, "")
            await require_no_limit(self._meter(access, caller, _NO_TURN), route.name)
        return await relay.pass_through(await read_body(request))

    async def _prepare(
        self, request: web.Request, route: Route, access: Access, credential: str, relay: Relay
    ) -> tuple[MeteredCall, Caller]:
        assert route.exchange
        data = await read_body(request)
        asked = await read_model_request(route.exchange, data, relay.url)
        continues = str(asked.prompt.continues)
        origin = f"{credential}\n{continues or asked.turn.first_message}"
        caller = self._callers.identify(request.headers, access, route.task, origin, continues)
        relay.task = caller.task
        return MeteredCall(self._meter(access, caller, asked.turn), asked, data, relay), caller

    def _keep_pages_out(self, headers: Mapping[str, str]) -> None:
        """A browser lets any site's page reach a port on loopback, and says that it is doing so."""
        if "origin" in headers or "sec-fetch-site" in headers:
            raise Rejection(403, "forbidden", "without --tokens, the proxy takes no calls from web pages")
        if listeners.is_loopback(self._host) and not is_own_host(headers.get("host", ""), ("localhost",)):
            raise Rejection(421, "forbidden", "without --tokens, call the proxy by its IP address or as localhost")

    def _admit(self, headers: Mapping[str, str], upstream: Upstream) -> tuple[Access, str]:
        """Also gives what tells this caller from others: its token, or else its key."""
        key = next(filter(None, map(headers.get, KEY_HEADERS)), "").rpartition(" ")[2]
        token = headers.get("outrider-token", "").rpartition(" ")[2] or (key if upstream.key else "")
        if self._has_tokens and not token:
            where = "as the API key" if upstream.key else "in the header Outrider-Token"
            raise Rejection(401, "unauthenticated", f"this proxy needs an Outrider token, {where}")
        try:
            return self._options.admit(token if self._has_tokens else ""), token or key
        except AccessDenied as error:
            raise Rejection(401, "unauthenticated", str(error)) from None

    def _meter(self, access: Access, caller: Caller, turn: Turn) -> ConversationMeter:
        if (meter := self._meters.get((access.connector, caller.space))) is None:
            options = MeterOptions(
                shadow=self._options.shadow, stream_usage=self._options.stream_usage, wait=_WAIT_SECONDS
            )
            handle = AsyncClient._over(access.connector, caller.space).task("proxy")  # each request has its own task
            meter = self._meters[access.connector, caller.space] = ConversationMeter.of_team(handle, options)
        key = (caller.space, caller.task, caller.agent)
        conversation = self._conversations.get(key) or Conversation(TaskMemory(caller.task, metered_calls=Recent(0)))
        self._conversations[key] = conversation
        # Opening an open task costs next to nothing, and brings back one that has expired or been deleted.
        conversation.memory.openings = caller.openings
        return meter.following(conversation, caller.agent, caller.thread, turn)
