import asyncio
import contextlib

import pytest

from tests.history import caller, patches
from tests.history.caller import Caller
from tests.history.checker import check
from tests.history.cluster import ClusterTrial
from tests.history.model import Violation
from tests.history.sidecars import PatchedSidecar
from tests.postgres import require_postgres

pytestmark = pytest.mark.integration


@pytest.mark.timeout(900)
async def test_three_sidecars_lose_nothing_and_serve_nothing_stale_through_fifty_faults():
    require_postgres()
    check(await (trial := ClusterTrial(kills=50)).run())
    assert trial.faults.total() == 50


async def after_a_silent_deposal(folder, database, bugs, then):
    """The old owner has no heartbeat, so it is taken for dead and never hears of it. Only the fence can stop it."""
    old = PatchedSidecar(folder, "old", database, patches=(patches.no_heartbeat, *bugs))
    new = PatchedSidecar(folder, "new", database, patches=bugs)
    history, callers = [], []
    async with contextlib.AsyncExitStack() as stack:
        for sidecar in (new, old):
            stack.callback(sidecar.stop)
            await asyncio.to_thread(sidecar.start)
            channel = caller.BareGrpc(sidecar.address)
            stack.push_async_callback(channel.close)
            callers.insert(0, Caller(sidecar.socket.stem, "team", [channel], history))
        await callers[0].alone("put", key="k", json="1", overwrite=True)
        await asyncio.sleep(3.5)
        await then(*callers)
    return history


async def read_from_the_old_owner(old, new):
    await new.alone("put", key="k", json="2", overwrite=True)
    await old.alone("get", key="k")


async def write_to_the_old_owner(old, new):
    await new.alone("get", key="k")
    await old.alone("put", key="k", json="2", overwrite=True)
    await new.alone("get", key="k")


@pytest.mark.parametrize("then", [read_from_the_old_owner, write_to_the_old_owner])
async def test_an_owner_that_does_not_know_it_was_deposed_neither_commits_nor_serves_a_stale_read(
    tmp_path, database, then
):
    check(await after_a_silent_deposal(tmp_path, database, (), then))


@pytest.mark.parametrize(
    ("bug", "then"),
    [(patches.read_not_fenced, read_from_the_old_owner), (patches.owner_fence_removed, write_to_the_old_owner)],
)
async def test_a_removed_fence_is_caught(tmp_path, database, bug, then):
    history = await after_a_silent_deposal(tmp_path, database, (bug,), then)
    with pytest.raises(Violation, match="went back in time"):
        check(history)
