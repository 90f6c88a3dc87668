"""Answers the calls that peers forward. They go no further, so a call makes one hop at most."""

import hmac
from contextlib import nullcontext
from typing import Any

import grpc

from outrider_core.engine.operations import OPERATIONS
from outrider_server.api import failures
from outrider_server.api.flood import LARGE_BYTES, FloodControl
from outrider_server.api.owned import OwnedSpaces
from outrider_server.api.status import LOCAL_ANSWERS
from outrider_server.cluster import hop
from outrider_server.errors import Unavailable
from outrider_server.runtime.runner import SpaceRunner
from outrider_server.stores.base import OwnedElsewhere
from outrider_server.stores.postgres.roster import Roster


class _HandedOver(Exception):
    pass


class Receiver:
    def __init__(self, roster: Roster, owned: OwnedSpaces) -> None:
        self._spaces, self._owned = owned.spaces, owned
        self._credential = hop.credential(roster.peer_secret, roster.me.id).encode()
        self._flood = FloodControl()

    def handler(self) -> grpc.GenericRpcHandler:
        forward: Any = grpc.unary_unary_rpc_method_handler(self._receive, None, hop.encode)
        return grpc.method_handlers_generic_handler(hop.SERVICE, {hop.METHOD: forward})

    async def _receive(self, received: bytes, context: Any) -> hop.Answer:
        offered = dict(context.invocation_metadata() or ()).get(hop.CREDENTIAL_HEADER, "")
        if not hmac.compare_digest(offered.encode(), self._credential):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "this is not the sidecar that the call was meant for")
        try:
            with self._flood.holding(len(received)) if len(received) > LARGE_BYTES else nullcontext():
                return hop.Answer(await self._serve(hop.decode_forwarded(received)))
        except (OwnedElsewhere, _HandedOver):
            return hop.Answer(failure=hop.MOVED)
        except Exception as error:
            code, message = failures.describe(error)
            return hop.Answer(failure=code.peer, message=message)

    async def _serve(self, call: hop.Forwarded) -> bytes:
        if call.operation == hop.PING:
            return b""
        if call.operation in LOCAL_ANSWERS:
            return await LOCAL_ANSWERS[call.operation](self._spaces)
        if (operation := OPERATIONS.get(call.operation)) is None and call.operation != hop.BATCH:
            raise Unavailable(f"the space's owner is too old to know {call.operation}; upgrade it")
        response = await self._owned.serve(operation, call.request, call.grant, self._find)
        reply: bytes = response.SerializeToString() if operation else response
        return reply

    async def _find(self, space: str) -> SpaceRunner:
        """A sleeping space must be loaded anyway, so that is left to the sidecar beside its caller."""
        if self._spaces.is_asleep(space):
            await self._spaces.give_away([space])
            raise _HandedOver
        return await self._spaces.runner(space)
