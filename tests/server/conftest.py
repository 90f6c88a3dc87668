import asyncio
from types import SimpleNamespace

import pytest

from outrider_core.settings import Settings
from outrider_server.api.auth import Gate, Grant, Role, digest_of
from outrider_server.api.entry import Entry
from outrider_server.api.owned import OwnedSpaces
from outrider_server.api.status import Status
from outrider_server.runtime.spaces import Spaces
from outrider_server.stores import open_store


@pytest.fixture
async def inside(tmp_path):
    """An entry in this process. Each role's name is a token, and commits wait while `disk` is clear."""
    store, disk = await open_store(str(tmp_path / "inside.db")), asyncio.Event()
    append = store.append

    async def append_when_ready(*arguments):
        await disk.wait()
        await append(*arguments)

    store.append = append_when_ready
    disk.set()
    owned = OwnedSpaces(spaces := Spaces(store, Settings()))
    gate = Gate({digest_of(role.name): Grant(role.name, role, ("*",), ("*",)) for role in Role})
    yield SimpleNamespace(entry=Entry(owned, Status(spaces, None), gate), owned=owned, gate=gate, disk=disk)
    disk.set()
    await spaces.stop()
    await store.close()


@pytest.fixture
def until():
    async def wait(probe):
        async with asyncio.timeout(60):
            while not probe():
                await asyncio.sleep(0.005)

    return wait
