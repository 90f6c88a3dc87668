"""Reading a request's body, and what the meter needs to know of it."""

import asyncio
import json
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError

from outrider._providers.exchange import MALFORMED, Exchange, Prompt, text_of
from outrider.adapters._shared.reporter import clipped
from outrider_server.frontends.http.proxy._conversations import Turn
from outrider_server.frontends.http.proxy._errors import Rejection

LARGEST_BODY = 64 * 1024 * 1024
# A larger body is read in a thread, so that other callers are served meanwhile.
_LARGEST_QUICK_BODY = 2 * 1024 * 1024
_LONGEST_NEWS = 16_000


class ModelRequest(NamedTuple):
    exchange: Exchange
    prompt: Prompt
    turn: Turn


async def read_body(request: web.Request) -> bytes:
    """Decompressed. Unlike `request.read`, it leaves no copy that would last as long as the reply's stream."""
    too_large = Rejection(413, "too_large", f"the body is over the limit of {LARGEST_BODY >> 20} MiB")
    if (request.content_length or 0) > LARGEST_BODY:
        raise too_large
    pieces, size = [], 0
    try:
        while piece := await request.content.readany():
            pieces.append(piece)
            if (size := size + len(piece)) > LARGEST_BODY:
                raise too_large
    except (HttpProcessingError, web.RequestPayloadError):
        raise Rejection(400, "invalid", "the body is cut short, or does not match its Content-Encoding") from None
    return b"".join(pieces)


async def read_model_request(kind: type[Exchange], data: bytes, url: str) -> ModelRequest:
    if len(data) > _LARGEST_QUICK_BODY:
        return await asyncio.to_thread(_read, kind, data, url)
    return _read(kind, data, url)


def _read(kind: type[Exchange], data: bytes, url: str) -> ModelRequest:
    try:
        body = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Rejection(400, "invalid", f"the body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Rejection(400, "invalid", "the body must be a JSON object")
    for name, expected, valid in (
        ("model", "text", str),
        ("messages", "a list", list),
        ("stream_options", "an object", dict),
    ):
        if not isinstance(body.get(name), valid | None):
            raise Rejection(400, "invalid", f"`{name}` must be {expected}")
    try:
        (exchange := kind(body, url)).choose_cap_field()
        prompt, turn = exchange.prompt(), Turn.of(exchange)
        prompt.tokens, prompt.news = exchange.tokens(), clipped(text_of(prompt.news), _LONGEST_NEWS)
    except (*MALFORMED, OverflowError) as error:
        raise Rejection(
            400, "invalid", f"a field has the wrong type, so the call cannot be metered: {error}"[:300]
        ) from None
    prompt.model, prompt.host, prompt.results = prompt.model or "unnamed", urlsplit(url).hostname or "", ()
    # A side request, such as for a title, has no turn of the model's, and must not use up a warning.
    prompt.takes_advice &= turn.has_answered or bool(turn.results)
    return ModelRequest(exchange, prompt, turn)
