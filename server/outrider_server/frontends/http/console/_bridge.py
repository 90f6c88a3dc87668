"""`POST /api/METHOD` for each operation, in protobuf's JSON: 64-bit integers and users' JSON both travel as text."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from google.protobuf import json_format
from google.protobuf.message import Message

from outrider.v1.cluster_pb2 import GetStatusRequest, GetUsageRequest
from outrider_core.engine.operations import OPERATIONS, Operation
from outrider_core.rules.shared.outcomes import Invalid
from outrider_server.api.auth import Headers
from outrider_server.api.entry import Entry
from outrider_server.frontends.http.console import _session
from outrider_server.frontends.http.listener import failure_response, headers_of

Method = Callable[[Entry, web.Request], Awaitable[object]]
_Serve = Callable[[Entry, bytes, Headers], Awaitable[Message]]


def routes(entry: Entry) -> list[web.RouteDef]:
    methods: dict[str, Method] = {it.method.name: partial(_call, it) for it in OPERATIONS.values()}
    methods["GetStatus"] = partial(_call_across_spaces, GetStatusRequest, Entry.status)
    methods["GetUsage"] = partial(_call_across_spaces, GetUsageRequest, Entry.usage)
    methods["session"] = _describe_session
    return [web.post(f"/api/{name}", partial(_answer, entry, method)) for name, method in methods.items()]


async def _answer(entry: Entry, method: Method, request: web.Request) -> web.Response:
    # A browser asks before it lets another site's page send this type, and we never agree.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="send the request as application/json")
    try:
        return web.Response(body=msgspec.json.encode(await method(entry, request)), content_type="application/json")
    except (web.HTTPException, HttpProcessingError, web.RequestPayloadError, ConnectionError):
        raise  # the body was too large or did not arrive, which aiohttp answers
    except Exception as error:
        return failure_response(*entry.failure(error))


async def _describe_session(entry: Entry, request: web.Request) -> object:
    """Pages also ask this as a pulse."""
    return _session.describe(entry.authenticate(headers_of(request)), entry.settings)


async def _call(operation: Operation, entry: Entry, request: web.Request) -> object:
    message = await _read(operation.request_type, entry, request)
    if operation.waits and message.wait_seconds:
        raise Invalid("a call through the console cannot wait; make it over gRPC")
    return _as_json(await entry.call(operation, message.SerializeToString(), headers_of(request)))


async def _call_across_spaces(request_type: Any, serve: _Serve, entry: Entry, request: web.Request) -> object:
    message = await _read(request_type, entry, request)
    return _as_json(await serve(entry, message.SerializeToString(), headers_of(request)))


async def _read(request_type: Any, entry: Entry, request: web.Request) -> Any:
    entry.authenticate(headers_of(request))  # first, so that only known callers have their bodies read
    try:
        return json_format.ParseDict(msgspec.json.decode(await request.read(), type=dict), request_type())
    except (msgspec.MsgspecError, json_format.ParseError, ValueError, OverflowError, RecursionError) as error:
        raise Invalid(f"the body is not a {request_type.DESCRIPTOR.name} in JSON: {error}") from None


def _as_json(reply: Message) -> object:
    return json_format.MessageToDict(reply, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
