"""One metered call: hold room for it, send it on, relay the answer as it comes, and settle."""

import contextlib
import json
from collections.abc import Callable

import aiohttp
from aiohttp import web

from outrider._providers.endpoints import is_unbilled
from outrider._providers.exchange import MALFORMED, object_in
from outrider._providers.streams import EventReader
from outrider.adapters._shared.failures import may_have_been_billed
from outrider.errors import OutriderError, Refused
from outrider_server.frontends.http.proxy import _advice
from outrider_server.frontends.http.proxy._bodies import ModelRequest
from outrider_server.frontends.http.proxy._conversations import ConversationMeter
from outrider_server.frontends.http.proxy._errors import Rejection
from outrider_server.frontends.http.proxy._relay import Relay

# All that is read of a request after it has left. The rest is dropped, since a stream can stay open for minutes.
_STILL_NEEDED = ("n", "thread", "conversation", "store", "stream")


class MeteredCall:
    def __init__(self, meter: ConversationMeter, request: ModelRequest, data: bytes, relay: Relay) -> None:
        self._meter, self._exchange, self._prompt = meter, request.exchange, request.prompt
        self._data, self._relay = data, relay

    async def run(self, on_leaving: Callable[[], None], on_stored: Callable[[str], None]) -> web.StreamResponse:
        """However it ends, the hold is settled or released. `on_stored` gets the provider's name for the reply."""
        self._on_stored = on_stored
        if self._prompt.takes_advice and not self._meter.settings.shadow:
            await _advice.load(self._meter)
        self._call = call = await self._meter.begin(self._prompt, False)
        try:
            async with await self._send(on_leaving) as answer:
                return await self._pass_on(answer)
        finally:
            if not call.ended:
                await call.fail()

    async def _send(self, on_leaving: Callable[[], None]) -> aiohttp.ClientResponse:
        exchange, given = self._exchange, self._exchange.body
        self._attempt, body = attempt, _ = await self._call.sending(exchange, False)
        attempt.exchange = None  # nothing has left yet
        if not attempt.only_watches:
            with contextlib.suppress(*MALFORMED):  # the provider will say what is wrong with the history
                body |= await _advice.advised(self._meter, exchange, self._call.advice)
        data, self._data = self._data if body == given else json.dumps(body, separators=(",", ":")).encode(), b""
        exchange.body = {name: given[name] for name in _STILL_NEEDED if name in given}
        attempt.exchange = exchange
        on_leaving()
        try:
            return await self._relay.send(data)
        except Rejection as failure:
            attempt.exchange = exchange if may_have_been_billed(failure) else None
            raise

    async def _pass_on(self, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        exchange, relay = self._exchange, self._relay
        if is_unbilled(answer.status):
            self._attempt.exchange = None
            await self._call.fail()
            if answer.status < 400:  # the caller would follow it, and so go round the meter
                raise Rejection(502, "upstream_failed", f"the upstream redirects ({answer.status}); give its new URL")
            return await relay.whole(answer)
        kind = answer.content_type
        if answer.ok and (kind == "text/event-stream" or (exchange.body.get("stream") and "json" not in kind)):
            return await self._stream(answer)
        response = await relay.whole(answer)
        assert isinstance(response.body, bytes | None)
        exchange.answer, exchange.ended = object_in(response.body or b""), True
        if stop := await self._finish():
            raise stop
        return response

    async def _stream(self, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        """A stream's calls have reached the caller before they can be judged, so a stop meets its next request."""
        exchange, events = self._exchange, EventReader(self._exchange)
        response = await self._relay.begin(answer)
        pieces = self._relay.pieces(answer)
        async for piece in pieces:
            if ready := events.feed(piece):
                await response.write(ready)
            if exchange.ended:
                break
        rest = events.rest()
        await (self._finish() if exchange.ended or exchange.ending else self._call.fail())
        await response.write(rest)
        return await self._relay.end(response, pieces)

    async def _finish(self) -> Refused | None:
        """A reply that has been paid for is withheld only if the sidecar says so, and not if it is out of reach."""
        reply = self._exchange.reply()
        if reply.context:
            self._on_stored(str(reply.context))
        try:
            await self._call.finish(reply)
        except OutriderError as error:
            return error if isinstance(error, Refused) else None
        return None


async def require_no_limit(meter: ConversationMeter, call_name: str) -> None:
    """For a call that may be billed and cannot be metered. An empty hold finds out whether the task may spend."""
    link, caller = meter.sidecar.links[False], meter.caller
    asking = [("reserve", {"tokens": 0, "fit": {}, **caller}), ("get_task", {"task": meter.memory.id})]
    reserved, found = outcomes = await link.call_many(meter.memory, asking)
    if not isinstance(reserved, OutriderError):
        await link.call_many(meter.memory, [("release_hold", {"hold": reserved.hold, **caller})])
    if error := next((it for it in outcomes if isinstance(it, OutriderError)), None):
        return meter.stop_unless_allowed(error)
    is_limited = any(map(found.status.remaining.HasField, ("tokens", "cost_micros")))
    if is_limited and not (reserved.shadow or meter.settings.shadow):
        message = f"{call_name} may be billed and cannot be metered, and task {meter.memory.id!r} is under a limit"
        raise Rejection(403, "unmetered", message, is_stop=True)
    return None
