"""`POST /api/METHOD` for each operation, in protobuf's JSON: 64-bit integers and users' JSON both travel as text."""

from functools import partial
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf import json_format

from outrider_core.engine.dispatch import Forbidden
from outrider_core.engine.operations import OPERATIONS, Operation
from outrider_core.engine.receipts import Superseded
from outrider_core.rules.shared.outcomes import Invalid
from outrider_server.api.auth import Gate, Grant, Unauthenticated
from outrider_server.errors import StoreError, Unavailable
from outrider_server.frontends.grpc.service import Service

_STATUSES: dict[type[Exception], HTTPStatus] = {
    Invalid: HTTPStatus.BAD_REQUEST,
    Unauthenticated: HTTPStatus.UNAUTHORIZED,
    Forbidden: HTTPStatus.FORBIDDEN,
    Superseded: HTTPStatus.CONFLICT,
    Unavailable: HTTPStatus.SERVICE_UNAVAILABLE,
    StoreError: HTTPStatus.SERVICE_UNAVAILABLE,
}
_ERROR_LENGTH = 600


class Bridge:
    def __init__(self, service: Service, gate: Gate | None) -> None:
        self._service = service
        self._gate = gate

    def routes(self) -> list[web.RouteDef]:
        handlers: dict[str, Handler] = {it.method.name: partial(self._call, it) for it in OPERATIONS.values()}
        handlers["session"] = self._session
        return [web.post(f"/api/{name}", partial(_answer, handler)) for name, handler in handlers.items()]

    def _admit(self, request: web.Request) -> Grant | None:
        if self._gate is None:
            return None
        return self._gate.admit((name.lower(), value) for name, value in request.headers.items())

    async def _session(self, request: web.Request) -> web.Response:
        """Who the caller is, so that a page can offer its spaces, and name an arbiter."""
        grant = self._admit(request)
        token = grant and {"name": grant.name, "role": grant.role.name, "spaces": grant.spaces, "agents": grant.agents}
        return _json({"token": token})

    async def _call(self, operation: Operation, request: web.Request) -> web.Response:
        grant = self._admit(request)  # first, so that only known callers have their bodies read
        try:
            fields = msgspec.json.decode(await request.read(), type=dict)
            message = json_format.ParseDict(fields, operation.request_type())
        except (msgspec.MsgspecError, json_format.ParseError, ValueError, OverflowError, RecursionError) as error:
            raise Invalid(f"the body is not a {operation.method.input_type.name} in JSON: {error}") from None
        if operation.waits and message.wait_seconds:
            raise Invalid("a call through the console cannot wait; make it over gRPC")
        reply = await self._service.call(operation, message.SerializeToString(), grant)
        return _json(
            json_format.MessageToDict(
                reply, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            )
        )


async def _answer(handler: Handler, request: web.Request) -> web.StreamResponse:
    # A browser lets another site's page send this type only after asking, and is never told yes.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="send the request as application/json")
    try:
        return await handler(request)
    except tuple(_STATUSES) as error:
        status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
        headers = {"WWW-Authenticate": "Bearer"} if status is HTTPStatus.UNAUTHORIZED else None
        return web.Response(text=str(error)[:_ERROR_LENGTH], status=status, headers=headers)


def _json(content: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), content_type="application/json")
