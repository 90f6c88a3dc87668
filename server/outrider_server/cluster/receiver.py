"""Answers the calls that peers forward. They go no further, so a call makes one hop at most."""

import hmac
import logging
from contextlib import nullcontext
from typing import Any

import grpc

from outrider_core.engine.operations import OPERATIONS
from outrider_server.api.calls import Calls
from outrider_server.api.pacing import LARGE_BYTES, Pacer
from outrider_server.cluster import hop
from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime.host import Host
from outrider_server.runtime.spaces import Spaces
from outrider_server.stores.base import OwnedElsewhere
from outrider_server.stores.postgres.roster import Roster

log = logging.getLogger(__name__)

_FAILURE_NAMES = {kind: name for name, kind in hop.FAILURES.items()}


class _HandedOver(Exception):
    pass


class Receiver:
    def __init__(self, roster: Roster, spaces: Spaces, calls: Calls) -> None:
        self._spaces, self._calls = spaces, calls
        self._credential = hop.credential(roster.peer_secret, roster.me.id).encode()
        self._pacer = Pacer()

    def handler(self) -> grpc.GenericRpcHandler:
        forward: Any = grpc.unary_unary_rpc_method_handler(self._receive, None, hop.encode)
        return grpc.method_handlers_generic_handler(hop.SERVICE, {hop.METHOD: forward})

    async def _receive(self, received: bytes, context: Any) -> hop.Answer:
        offered = dict(context.invocation_metadata() or ()).get(hop.CREDENTIAL_HEADER, "")
        if not hmac.compare_digest(offered.encode(), self._credential):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "this is not the sidecar that the call was meant for")
        try:
            with self._pacer.holding(len(received)) if len(received) > LARGE_BYTES else nullcontext():
                return hop.Answer(await self._serve(hop.decode_forwarded(received)))
        except (OwnedElsewhere, _HandedOver):
            return hop.Answer(failure=hop.MOVED)
        except Exception as error:
            failure = "unavailable" if isinstance(error, StoreError) else _FAILURE_NAMES.get(type(error))
            if failure is None:
                log.exception("a forwarded call failed")
            return hop.Answer(failure=failure or "internal", message=str(error))

    async def _serve(self, call: hop.Forwarded) -> bytes:
        if call.operation == hop.PING:
            return b""
        if call.operation == hop.BATCH:
            return await self._calls.batch(call.request, call.grant, self._find)
        if call.operation not in OPERATIONS:
            raise Unavailable(f"the space's owner is too old to know {call.operation}; upgrade it")
        response = await self._calls.call(OPERATIONS[call.operation], call.request, call.grant, self._find)
        reply: bytes = response.SerializeToString()
        return reply

    async def _find(self, space: str) -> Host:
        """A sleeping space must be loaded anyway, so that is left to the sidecar beside its caller."""
        if self._spaces.is_asleep(space):
            await self._spaces.give_away([space])
            raise _HandedOver
        return await self._spaces.host(space)
