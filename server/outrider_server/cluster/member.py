"""This sidecar's place among the others: its heartbeat, and keeping the spaces it holds in step with the store."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

import grpc

from outrider_core.rules.shared.outcomes import Invalid
from outrider_server.api.owned import OwnedSpaces
from outrider_server.cluster import hop
from outrider_server.cluster.forwarder import Forwarder
from outrider_server.cluster.peer import Unreachable
from outrider_server.cluster.receiver import Receiver
from outrider_server.errors import StoreError, Unavailable
from outrider_server.stores.base import Deposed
from outrider_server.stores.postgres.roster import LEASE_SECONDS, Roster

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.5
# Slower than clients retry, so that a space in use goes to the sidecar of one of its callers.
ADOPTION_SECONDS = 2.0
ADOPTED_AT_ONCE = 32


class Member:
    def __init__(self, roster: Roster, owned: OwnedSpaces, trust: grpc.ChannelCredentials) -> None:
        self.in_touch = True
        self.roster = roster
        self.forwarder = Forwarder(roster, owned.spaces, trust)
        self.receiver = Receiver(roster, owned)
        self._spaces = owned.spaces
        self._losses = 0
        self._heard_at = self._adopted_at = time.monotonic()

    async def run(self) -> None:
        """Until cancelled. Each chore has its own loop, so that none delays the heartbeat."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._check_own_address())
            for chore in (self._beat, self.forwarder.check_routes, self._reconcile, self._adopt_orphans):
                group.create_task(self._repeat(chore))

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        complaint = ""
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            try:
                await chore()
                complaint = ""
            except (StoreError, Unavailable) as error:
                if complaint != (complaint := str(error)):
                    log.error("%s", error)

    async def _check_own_address(self) -> None:
        try:
            await self.forwarder.peer(self.roster.me).ask(hop.Forwarded(hop.PING, b"", None))
        except Unreachable as error:
            log.warning("this sidecar cannot call itself as its peers would; check --advertise and --tls-ca: %s", error)
        await asyncio.sleep(LEASE_SECONDS + BEAT_SECONDS)  # by when its own last life has lapsed
        with contextlib.suppress(StoreError):
            address = self.roster.me.address
            if sum(row["alive"] and row["address"] == address for row in await self.roster.sidecars()) > 1:
                log.warning("another sidecar also advertises %s; give each its own with --advertise", address)

    async def _beat(self) -> None:
        try:
            losses = await self.roster.beat()
            if losses is None:
                self._let_go("this sidecar was silent for so long that it was taken for dead")
                await self.roster.join(self.roster.me.address, self.roster.me.tls)
        except StoreError as error:
            if self.in_touch and time.monotonic() - self._heard_at > LEASE_SECONDS:
                self.in_touch = False
                self._let_go(f"this sidecar has lost touch with its store: {error}")
                self.roster.give_up()
            raise
        if losses != self._losses or not self.in_touch:
            self._spaces.unsure = True
        self._losses, self._heard_at, self.in_touch = losses or 0, time.monotonic(), True

    def _let_go(self, why: str) -> None:
        """Those who wait here would never hear of what happens under the next owner."""
        self._spaces.asleep.clear()
        for runner in list(self._spaces.awake.values()):
            runner.fail(Deposed(why))

    async def _reconcile(self) -> None:
        spaces = self._spaces
        if not (spaces.unsure and self.in_touch):
            return
        spaces.unsure, runners, asleep = False, dict(spaces.awake), dict(spaces.asleep)
        try:
            owned = await self.roster.owned()
        except StoreError:
            spaces.unsure = True
            raise
        for name in runners.keys() - owned:
            runners[name].fail(Deposed(f"another sidecar has taken space {name!r}"))
        for name in asleep.keys() - owned:
            if spaces.asleep.get(name) is asleep[name]:
                del spaces.asleep[name]
        await self._adopt(sorted(owned - spaces.held()))

    async def _adopt_orphans(self) -> None:
        if time.monotonic() - self._adopted_at >= ADOPTION_SECONDS and self.in_touch:
            self._adopted_at = time.monotonic()
            await self.roster.bury_the_dead()
            while orphans := await self.roster.orphans(ADOPTED_AT_ONCE):
                if not (unheld := sorted(set(orphans) - self._spaces.held())):
                    break
                await self._adopt(unheld)

    async def _adopt(self, names: Sequence[str]) -> None:
        """One that cannot be loaded holds up no other."""
        failure = None
        for name in names:
            try:
                await self._spaces.adopt(name)
            except (StoreError, Invalid) as error:
                failure = error
        if failure:
            raise StoreError(*failure.args)

    async def leave(self) -> None:
        """Hands its spaces over for as long as its heartbeat lands, which tells a slow store from a silent one."""
        handing_over = asyncio.create_task(self._spaces.stop())
        try:
            while not (await asyncio.wait([handing_over], timeout=BEAT_SECONDS))[0]:
                await self.roster.beat()
            await handing_over
            await self.roster.leave()
        except StoreError as error:
            log.warning("this sidecar is stopping without its store, so its lease is left to run out: %s", error)
            handing_over.cancel()
            self._let_go("the sidecar is stopping")
            self.roster.give_up()
        finally:
            await self.forwarder.close()
