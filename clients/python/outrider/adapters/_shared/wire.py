"""Sees a model call's own HTTP request and response, below whatever framework makes it.

Frameworks drop usage when they raise, hide models behind wrappers, and retry out of sight. OpenAI's and Anthropic's
libraries, and LiteLLM, all send through httpx, so its `send` is wrapped. Outside a guarded call that does nothing.
"""

import contextlib
import functools
import json
import math
import sys
import time
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from types import ModuleType
from typing import TYPE_CHECKING, Any

from outrider import _coroutines
from outrider._providers.endpoints import endpoint_at, is_unbilled
from outrider._providers.exchange import MALFORMED, Exchange, object_in
from outrider._providers.streams import EventReader
from outrider.adapters._shared.attempt import Attempt
from outrider.adapters._shared.failures import may_have_been_billed
from outrider.adapters._shared.stop import Stopped

if TYPE_CHECKING:
    from outrider.adapters._shared.meter import ModelCall

current_call: ContextVar["ModelCall | None"] = ContextVar("outrider_model_call", default=None)

_tapped: set[Any] = set()


def tap() -> None:
    """Wraps the versions of httpx that the program has imported."""
    for library in filter(None, map(sys.modules.get, ("httpx", "httpx2"))):
        if (client := getattr(library, "AsyncClient", None)) and client not in _tapped:
            _tapped.add(client)
            _wrap(library)


def _wrap(library: ModuleType) -> None:
    send, asend = library.Client.send, library.AsyncClient.send

    @functools.wraps(send)
    def tapped(client: Any, request: Any, **named: Any) -> Any:
        if not (found := _recognise(request)):
            return send(client, request, **named)
        sending = _coroutines.awaitable(functools.partial(send, client, **named))
        return _coroutines.run(_send(library, *found, request, sending, True))

    @functools.wraps(asend)
    async def atapped(client: Any, request: Any, **named: Any) -> Any:
        if not (found := _recognise(request)):
            return await asend(client, request, **named)
        return await _send(library, *found, request, functools.partial(asend, client, **named), False)

    library.Client.send, library.AsyncClient.send = tapped, atapped


def _recognise(request: Any) -> tuple["ModelCall", Exchange] | None:
    call = current_call.get()
    if call is None or call.ended or request.method != "POST" or not (endpoint := endpoint_at(request.url.path)):
        return None
    with contextlib.suppress(*MALFORMED, RuntimeError):  # the last is for a body that is a stream
        if (body := object_in(request.content)).keys() & ("model", "anthropic_version", "messages", "prompt"):
            (exchange := endpoint(body, str(request.url))).prompt()
            return call, exchange
    return None


async def _send(
    library: Any,
    call: "ModelCall",
    exchange: Exchange,
    request: Any,
    send: Callable[[Any], Awaitable[Any]],
    blocks: bool,
) -> Any:
    given, handled = exchange.body, sys.exception()
    try:
        attempt, body = await call.sending(exchange, blocks)
    except Stopped as stopped:
        # A library would take an exception for a broken connection, and try again.
        call.stopped = stopped
        return library.Response(400, json={"error": {"message": stopped.text}}, request=request)
    if body != given and not request.headers.get("authorization", "").startswith("AWS4"):  # which signs the body
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
        request = library.Request(
            "POST", request.url, headers=headers, content=json.dumps(body), extensions=request.extensions
        )
    token = current_call.set(None)  # a transport or a hook that sends it on must not meter it again
    try:
        response = await send(request)
    except BaseException as error:
        attempt.exchange, exchange.ended = exchange if may_have_been_billed(error, handled) else None, True
        raise
    finally:
        current_call.reset(token)
    if is_unbilled(response.status_code):
        attempt.exchange = None
    elif "amazon.eventstream" in (kind := response.headers.get("content-type", "")):
        exchange.is_unreadable = exchange.ended = True  # its frames are binary
    elif given.get("stream") and response.is_success and "json" not in kind:
        _Tap(call, attempt, exchange).attach(response, blocks)
    else:
        await _read_whole(exchange, response, blocks)
    return response


async def _read_whole(exchange: Exchange, response: Any, blocks: bool) -> None:
    try:
        exchange.answer = object_in(response.read() if blocks else await response.aread())
    except BaseException:
        response.close() if blocks else await response.aclose()
        raise
    finally:
        exchange.ended = True


class _Tap:
    """Reads a stream on its way to the caller."""

    def __init__(self, call: "ModelCall", attempt: Attempt, exchange: Exchange) -> None:
        self._call, self._hold, self._exchange = call, attempt.hold, exchange
        self._reading = False

    def attach(self, response: Any, blocks: bool) -> None:
        if self._call.ends_with_its_stream:
            self._hold.unread_since = time.monotonic()
            weakref.finalize(response, self._call.cancel, None)
        if blocks:
            read, close = response.iter_bytes, _coroutines.awaitable(response.close)
            response.iter_bytes = lambda *_, **__: _coroutines.iterate(self._pass_on(_coroutines.as_async(read())))
            response.close = lambda: _coroutines.run(self._close(close))
        else:
            read, close = response.aiter_bytes, response.aclose
            response.aiter_bytes = lambda *_, **__: self._pass_on(read())
            response.aclose = lambda: self._close(close)

    async def _close(self, close: Callable[[], Any]) -> None:
        try:
            await close()
        finally:
            if not self._reading:  # otherwise the source has run out, and what it gave is still to be read
                await self._broke_off(sys.exception())

    async def _broke_off(self, error: BaseException | None) -> None:
        if self._call.ends_with_its_stream and isinstance(error, Exception | None):
            await self._call.fail()
        elif self._call.ends_with_its_stream:
            self._call.cancel(None)

    async def _pass_on(self, source: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        events = EventReader(self._exchange)
        try:
            while not self._exchange.ended and (data := await self._next(source)) is not None:
                if ready := events.feed(data):
                    yield ready
            rest, self._exchange.ended = events.rest(), True
            if self._call.ends_with_its_stream:
                await self._call.finish(self._exchange.reply())
            yield rest
            while (data := await self._next(source)) is not None:
                yield data
        except BaseException as error:
            await self._broke_off(error)
            raise

    async def _next(self, source: AsyncIterator[bytes]) -> bytes | None:
        self._reading, self._hold.unread_since = True, math.inf
        try:
            return await anext(source, None)
        finally:
            self._reading = False
            if self._call.ends_with_its_stream:
                self._hold.unread_since = time.monotonic()
