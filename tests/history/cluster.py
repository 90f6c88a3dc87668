"""The trial for three sidecars on PostgreSQL. Callers move on to the next sidecar when one fails them."""

import asyncio
import itertools
import signal
from dataclasses import dataclass

from tests.history import workload
from tests.history.link import Link
from tests.history.sidecars import PatchedSidecar
from tests.history.trial import STALL_SECONDS, Trial
from tests.postgres import SOCKET, Postgres, url_of

SIDECARS = 3


async def networked(folder, name, postgres, database, stack, **options):
    """A sidecar, not yet started, with a `to_database` and a `from_peers` that a test can break."""
    (way_in := folder / name).mkdir()
    url = url_of(way_in, database.partition("@/")[2].partition("?")[0])
    sidecar = PatchedSidecar(folder, name, url, **options)
    sidecar.to_database = await stack.enter_async_context(Link(postgres.socket, way_in / SOCKET))
    sidecar.from_peers = await stack.enter_async_context(Link(sidecar.socket, way_in / "peers"))
    sidecar.advertise = sidecar.from_peers.address
    return sidecar


@dataclass
class ClusterTrial(Trial):
    """`kills` counts faults of every kind."""

    async def _sidecars(self, folder, stack):
        self._postgres = stack.enter_context(await asyncio.to_thread(Postgres))
        self._database = self._postgres.new_database()
        return [
            await networked(folder, f"s{number}", self._postgres, self._database, stack, config=workload.CONFIG)
            for number in range(SIDECARS)
        ]

    def _schedule(self):
        kinds = (
            *(self.kill, self.freeze_until_replaced, self.restart_postgres, self.cut_from_database),
            *(self.cut_from_peers, self.kill_with_replies_lost, self.terminate, self.lose_database_replies),
        )
        return itertools.islice(itertools.cycle(kinds), self.kills)

    async def _owner(self):
        query = "SELECT address FROM outrider.spaces JOIN outrider.sidecars ON sidecars.id = owner"
        address = await asyncio.to_thread(self._postgres.sql, query, self._database)
        return next((node for node in self._nodes if node[0].advertise == address), None)

    async def _victim(self, other_than=None):
        async with asyncio.timeout(STALL_SECONDS):
            while (owner := await self._owner()) is None or owner[0] is other_than:
                await asyncio.sleep(0.1)
        return owner

    async def _until_replaced(self, sidecar):
        """And until its successor has changed things, so that anything the old owner says is stale."""
        await self._victim(other_than=sidecar)
        await self._let_work()

    async def terminate(self, sidecar, link):
        await asyncio.to_thread(sidecar.stop, signal.SIGTERM)
        await self.kill(sidecar, link)

    async def freeze_until_replaced(self, sidecar, _):
        sidecar.send(signal.SIGSTOP)
        await self._until_replaced(sidecar)
        sidecar.send(signal.SIGCONT)

    async def restart_postgres(self, *_):
        await asyncio.to_thread(self._postgres.stop, self._random.choice((signal.SIGQUIT, signal.SIGINT)))
        await asyncio.sleep(self._random.uniform(0, 4))
        await asyncio.to_thread(self._postgres.start)

    async def cut_from_database(self, sidecar, _):
        sidecar.to_database.swallows_all = True
        await self._until_replaced(sidecar)
        sidecar.to_database.cut()

    async def lose_database_replies(self, sidecar, _):
        sidecar.to_database.swallows_replies = True
        await asyncio.sleep(0.2)
        sidecar.to_database.cut()

    async def cut_from_peers(self, sidecar, link):
        """Callers are kept from it too, or they would all move to it and nobody would mind."""
        sidecar.from_peers.swallows_all = link.swallows_all = True
        await self._victim(other_than=sidecar)
        link.cut()
        await self._let_work()
        sidecar.from_peers.cut()
