"""Meters a client of OpenAI's or Anthropic's library."""

import inspect
import json
import math
import re
import sys
import time
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from typing import Any

from outrider import _coroutines
from outrider._providers.endpoints import ENDPOINTS
from outrider._providers.exchange import Exchange, Json, Reply
from outrider.adapters._shared.meter import Meter, ModelCall, current_call, is_metered
from outrider.adapters._shared.subclass import overriding, unguarded_class

_EVENT_END = re.compile(rb"\r?\n\r?\n")


class _Tap:
    """Reads a stream of server-sent events on its way to the caller."""

    def __init__(self, call: ModelCall, exchange: Exchange) -> None:
        self._call, self._exchange = call, exchange
        self._reading = False

    def attach(self, response: Any, blocks: bool) -> None:
        self._call.hold.unread_since = time.monotonic()
        weakref.finalize(response, self._dropped)
        if blocks:
            read, close = response.iter_bytes, _coroutines.awaitable(response.close)
            response.iter_bytes = lambda *_, **__: _coroutines.iterate(self._pass_on(_coroutines.as_async(read())))
            response.close = lambda: _coroutines.run(self._close(close))
        else:
            read, close = response.aiter_bytes, response.aclose
            response.aiter_bytes = lambda *_, **__: self._pass_on(read())
            response.aclose = lambda: self._close(close)

    def _dropped(self) -> None:
        if not self._call.ended:
            self._call.cancel(self._exchange.streamed())

    async def _close(self, close: Callable[[], Any]) -> None:
        try:
            await close()
        finally:
            if self._reading:  # the source has run out, and what it gave is still to be read
                pass
            elif isinstance(sys.exception(), Exception | None):
                await self._call.fail(self._exchange.streamed())
            else:
                self._call.cancel(self._exchange.streamed())

    async def _pass_on(self, source: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        call, exchange = self._call, self._exchange
        unread = ready = b""
        try:
            while (data := await self._next(source)) is not None:
                unread += data
                start = 0
                for end in _EVENT_END.finditer(unread):
                    event, start = unread[start : end.end()], end.end()
                    ready += event if self._take(event) else b""
                    if exchange.ended:
                        await call.finish(exchange.streamed())
                    # The last events wait for the verdict, and so a caller who leaves at them has been counted.
                    if ready and (exchange.ended or not exchange.ending):
                        data, ready = ready, b""
                        yield data
                unread = unread[start:]
            ready += unread if self._take(unread) else b""
            await call.finish(exchange.streamed())
            if ready:
                yield ready
        except Exception:
            await call.fail(exchange.streamed())
            raise
        finally:
            call.cancel(exchange.streamed())

    async def _next(self, source: AsyncIterator[bytes]) -> bytes | None:
        self._reading, self._call.hold.unread_since = True, math.inf
        try:
            return await anext(source, None)
        finally:
            self._reading, self._call.hold.unread_since = False, time.monotonic()

    def _take(self, event: bytes) -> bool:
        data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:")).strip()
        self._exchange.ended |= data == b"[DONE]"
        return self._exchange.take(parsed) if (parsed := _object_in(data)) else True


def _object_in(data: bytes) -> Json:
    """The library reports a malformed answer in its own way."""
    try:
        parsed = json.loads(data)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _exchange_of(options: Any) -> Exchange | None:
    endpoint = ENDPOINTS.get(options.url.partition("?")[0].removeprefix("/v1").strip("/"))
    if not endpoint or options.method.lower() != "post" or is_metered():
        return None
    body = options.json_data if isinstance(options.json_data, Mapping) else {}
    return endpoint({**body, **(options.extra_json or {})})


def _changed(options: Any, exchange: Exchange, call: ModelCall) -> Any:
    changes = exchange.changes(call.cap, call.advice)
    return options.model_copy(update={"extra_json": {**(options.extra_json or {}), **changes}}) if changes else options


async def _read(response: Any, exchange: Exchange, call: ModelCall, blocks: bool) -> None:
    """Before the library parses it: an answer that does not fit the caller's schema has been paid for."""
    if not exchange.body.get("stream"):
        answer = _object_in(response.read() if blocks else await response.aread())
        await call.finish(Reply(call.held) if exchange.body.get("background") else exchange.read(answer))
    elif "amazon.eventstream" in response.headers.get("content-type", ""):  # binary frames, which are not read
        await call.finish(Reply(call.held))
    else:
        _Tap(call, exchange).attach(response, blocks)


def _copy_with(client: Any, blocks: bool, **methods: Callable[..., Any]) -> Any:
    def driven(method: Callable[..., Any]) -> Callable[..., Any]:
        return (lambda *arguments, **named: _coroutines.run(method(*arguments, **named))) if blocks else method

    return overriding(client.copy(), **{name: driven(method) for name, method in methods.items()})


def _own_method(client: Any, name: str) -> Callable[..., Any]:
    method: Callable[..., Any] = getattr(unguarded_class(client), name)
    return method if inspect.iscoroutinefunction(method) else _coroutines.awaitable(method)


def guard_requests(client: Any, meter: Meter, blocks: bool) -> Any:
    """In OpenAI's library every call ends in `request`, and the answer that succeeds passes `_process_response`."""
    send, process = _own_method(client, "request"), _own_method(client, "_process_response")
    unanswered: dict[ModelCall, Exchange] = {}

    async def request(self: Any, cast_to: Any, options: Any, **named: Any) -> Any:
        if not (exchange := _exchange_of(options)):
            return await send(self, cast_to, options, **named)

        async def invoke(call: ModelCall) -> Any:
            unanswered[call] = exchange
            try:
                return await send(self, cast_to, _changed(options, exchange, call), **named)
            finally:
                unanswered.pop(call, None)

        return await meter.call(exchange.prompt(), invoke, None, blocks)

    async def process_response(self: Any, *, response: Any, **named: Any) -> Any:
        if (call := current_call.get()) and (exchange := unanswered.pop(call, None)):
            await _read(response, exchange, call, blocks)
        return await process(self, response=response, **named)

    return _copy_with(client, blocks, request=request, _process_response=process_response)


def guard_attempts(client: Any, meter: Meter, blocks: bool) -> Any:
    """In Anthropic's library, middleware may make several paid requests of one call. Each is an `_attempt_request`."""
    send = _own_method(client, "_attempt_request")

    async def attempt(self: Any, options: Any, **named: Any) -> Any:
        if not (exchange := _exchange_of(options)):
            return await send(self, options, **named)

        async def invoke(call: ModelCall) -> Any:
            response, sent = await send(self, _changed(options, exchange, call), **named)
            await (_read(response, exchange, call, blocks) if response.is_success else call.fail())
            sent.extra_json = options.extra_json  # later requests are made from these, and get their own advice
            return response, sent

        return await meter.call(exchange.prompt(), invoke, None, blocks)

    return _copy_with(client, blocks, _attempt_request=attempt)
