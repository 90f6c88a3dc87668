"""The spaces that this sidecar serves, and their upkeep."""

import asyncio
import logging
import time
from collections import defaultdict

from outrider_core.rules.meter import Meter
from outrider_core.rules.outcomes import Invalid
from outrider_core.settings import Settings
from outrider_core.space import Space
from outrider_server.errors import StoreError, Unavailable
from outrider_server.host import Host
from outrider_server.stores import Store
from outrider_server.timing import CommitTimes

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 1.0
RETENTION_CHECK_SECONDS = 60.0


class Spaces:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.settings = settings
        self.hosts: dict[str, Host] = {}
        # These outlive a reload of their space.
        self.meters: defaultdict[str, Meter] = defaultdict(Meter)
        self.commit_times = CommitTimes()
        self._store = self.commit_times.around(store)
        self._loading: dict[str, asyncio.Task[Host]] = {}
        self._failed: dict[str, Host] = {}
        self._disk_is_full = store.is_full()
        self._stopping = False

    @property
    def ready(self) -> bool:
        return not (self._failed or self._stopping)

    async def load_all(self) -> None:
        """Every stored space is served from the start, so that its timers run."""
        for name in await self._store.spaces():
            await self._load(name)

    async def host(self, name: str) -> Host:
        name = name or "default"
        if name in self.hosts:
            return self.hosts[name]
        if len(name.encode()) > (most := self.settings.limits.name_bytes):
            raise Invalid(f"the space's name has {len(name.encode()):,} bytes, over the {most:,} of limits.name_bytes")
        if self._stopping:
            raise Unavailable("the sidecar is stopping")
        if name not in self._loading:
            if name not in self._failed:
                self._make_room()
            self._loading[name] = asyncio.create_task(self._load(name))
        return await asyncio.shield(self._loading[name])

    def _make_room(self) -> None:
        most = self.settings.limits.spaces
        if len(self.hosts) + len(self._failed) + len(self._loading) < most:
            return
        for name, host in list(self.hosts.items()):
            if host.retire_if_blank():
                del self.hosts[name]
                self.meters.pop(name, None)
        if (count := len(self.hosts) + len(self._failed)) >= most:
            raise Invalid(
                f"there is no room for a new space: there are {count:,} spaces, and limits.spaces is {most:,}"
            )
        if count + len(self._loading) >= most:
            raise Unavailable("too many new spaces are being opened at once")

    async def _load(self, name: str) -> Host:
        try:
            if failed := self._failed.get(name):
                await failed.committer.idle()
            host = Host(Space(name, self.settings, self.meters[name]), self._store, self._discard)
            host.space.set_disk_full(self._disk_is_full)
            await host.start()
            host.space.configure(self.settings)
            self._failed.pop(name, None)
            self.hosts[name] = host
            return host
        finally:
            self._loading.pop(name, None)

    def _discard(self, host: Host) -> None:
        self.hosts.pop(host.space.name, None)
        self._failed[host.space.name] = host

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        for host in self.hosts.values():
            host.space.configure(settings)

    async def keep_up(self) -> None:
        """Watches the disk, reloads failed spaces and ends retention, until cancelled."""
        checked = 0.0
        while True:
            await asyncio.sleep(UPKEEP_SECONDS)
            try:
                self._check_disk()
                for name in list(self._failed):
                    await self.host(name)
                retention = self.settings.limits.retention
                if time.monotonic() - checked >= min(RETENTION_CHECK_SECONDS, retention / 2):
                    checked = time.monotonic()
                    while await self._store.forget_archived(time.time() - retention):
                        pass
            except (StoreError, Unavailable, OSError) as error:
                log.error("%s", error)

    def _check_disk(self) -> None:
        if (is_full := self._store.is_full()) != self._disk_is_full:
            log.warning("the store's disk is nearly full" if is_full else "the store's disk has room again")
            self._disk_is_full = is_full
            for host in self.hosts.values():
                host.space.set_disk_full(is_full)

    async def stop(self) -> None:
        self._stopping = True
        await asyncio.gather(*self._loading.values(), return_exceptions=True)
        await asyncio.gather(*(host.stop() for host in (*self.hosts.values(), *self._failed.values())))
