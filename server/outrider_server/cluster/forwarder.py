"""Sends calls for other sidecars' spaces to their owners, one hop, and follows the spaces when they move."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

import grpc

from outrider_server.api.auth import Grant
from outrider_server.api.failures import code_named
from outrider_server.cluster import hop
from outrider_server.cluster.peer import Peer, Unreachable
from outrider_server.errors import Unavailable
from outrider_server.runtime.runner import SpaceRunner
from outrider_server.runtime.spaces import Spaces
from outrider_server.stores.base import OwnedElsewhere, Owner
from outrider_server.stores.postgres.roster import LEASE_SECONDS, Roster

log = logging.getLogger(__name__)

# An owner out of reach for longer than its lease is alive, so the fault is in the network between.
PATIENCE_SECONDS = LEASE_SECONDS + 1
UNUSED_PEER_SECONDS = 300.0
QUESTION_SECONDS = 2.0


@dataclass
class _Route:
    owner: Owner
    is_used: bool = True
    is_current: bool = True
    # Of the calls in flight. Each is made to pass if the space moves, since a frozen owner would never answer.
    deadlines: set[asyncio.Timeout] = field(default_factory=set)


class Forwarder:
    def __init__(self, roster: Roster, spaces: Spaces, trust: grpc.ChannelCredentials) -> None:
        self.count = 0
        self._roster, self._spaces, self._trust = roster, spaces, trust
        self._routes: dict[str, _Route] = {}
        self._peers: dict[Owner, Peer] = {}

    async def find(self, space: str) -> SpaceRunner:
        """As `Spaces.runner`, without asking the store about a space that was elsewhere a moment ago."""
        if (route := self._routes.get(space)) and route.is_current:
            raise OwnedElsewhere(space, route.owner)
        return await self._spaces.runner(space)

    async def forward(self, to: OwnedElsewhere, name: str | None, request: bytes, grant: Grant | None) -> bytes | None:
        """None if the space has moved and nothing was done, so that the call can be placed again."""
        space, peer = to.space, self.peer(to.owner)
        route = self._route(space, peer.owner)
        self.count += 1
        try:
            async with asyncio.timeout(None) as deadline:
                route.deadlines.add(deadline)
                answer = await peer.ask(hop.Forwarded(name or hop.BATCH, request, grant))
        except TimeoutError:
            raise Unavailable(f"space {space!r} has left the sidecar at {peer.owner.address}") from None
        except Unreachable as error:
            route.is_current = False
            await self._seize_if_cut_off(space, peer)
            raise Unavailable(f"{error}; it owns space {space!r}") from None
        finally:
            route.deadlines.discard(deadline)
        if not answer.failure:
            return answer.reply
        if answer.failure in (hop.MOVED, "unavailable"):
            route.is_current = False
        if answer.failure == hop.MOVED:
            return None
        raise code_named(answer.failure).errors[0](answer.message)

    async def ask_all(self, question: str) -> dict[str, bytes | None]:
        """Each living peer's answer, by its address. It is None for one that gave none in time."""

        async def ask(owner: Owner) -> bytes | None:
            try:
                async with asyncio.timeout(QUESTION_SECONDS):
                    answer = await self.peer(owner).ask(hop.Forwarded(question, b"", None))
            except (TimeoutError, Unreachable):
                return None
            return None if answer.failure else answer.reply

        owners = await self._roster.others()
        return dict(zip([it.address for it in owners], await asyncio.gather(*map(ask, owners)), strict=True))

    def peer(self, owner: Owner) -> Peer:
        if owner not in self._peers:
            self._peers[owner] = Peer(owner, self._roster.peer_secret, self._trust)
        return self._peers[owner]

    def _route(self, space: str, owner: Owner) -> _Route:
        route = self._routes.get(space)
        if route is None or route.owner != owner:
            self._end_route(space)
            route = self._routes[space] = _Route(owner)
        route.is_used = route.is_current = True
        return route

    def _end_route(self, space: str) -> None:
        if route := self._routes.pop(space, None):
            for deadline in route.deadlines:
                deadline.reschedule(0)

    async def _seize_if_cut_off(self, space: str, peer: Peer) -> None:
        if peer.outage_seconds > PATIENCE_SECONDS:
            try:
                if await self._roster.seize(space, peer.owner):
                    what = "took space %r from the sidecar at %s, which is alive but out of reach"
                    log.warning(what, space, peer.owner.address)
            finally:
                self._spaces.unsure = True  # it must be loaded, even if this caller has gone

    async def check_routes(self) -> None:
        """Forgets those that are unused, and asks the store about the rest."""
        for space, route in list(self._routes.items()):
            if not (route.is_used or route.deadlines):
                del self._routes[space]
            route.is_used = False
        if checked := dict(self._routes):
            owners = await self._roster.owners(checked)
            for space, route in checked.items():
                if owners.get(space) != route.owner and self._routes.get(space) is route:
                    self._end_route(space)
        needed = {route.owner for route in self._routes.values()}
        for owner, peer in list(self._peers.items()):
            if owner not in needed and time.monotonic() - peer.used_at > UNUSED_PEER_SECONDS:
                await self._peers.pop(owner).close()

    async def close(self) -> None:
        for space in list(self._routes):
            self._end_route(space)
        await asyncio.gather(*(peer.close() for peer in self._peers.values()))
