"""Idle spaces leave memory, and count as served all the same."""

import asyncio
import gc
import weakref
from dataclasses import replace

import pytest

from outrider_core.engine.operations import OPERATIONS
from outrider_core.settings import Limits, Settings
from outrider_server.runtime import upkeep
from outrider_server.runtime.spaces import Spaces
from outrider_server.stores import open_store

SETTINGS = Settings(limits=Limits(idle_space=0.05))


@pytest.fixture
async def start(tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "UPKEEP_SECONDS", 0.02)
    monkeypatch.setattr("outrider_server.runtime.spaces.WAKE_AHEAD_SECONDS", 0.05)
    running = []

    async def stop():
        while running:
            spaces, store, chore = running.pop()
            chore.cancel()
            await spaces.stop()
            await store.close()

    async def restart(location=tmp_path / "outrider.db", settings=SETTINGS):
        await stop()
        spaces = Spaces(store := await open_store(str(location)), settings)
        if store.shared:
            await store.roster.join("unix:nowhere", False)
        for name in await store.spaces():
            await spaces.adopt(name)
        running.append((spaces, store, asyncio.create_task(upkeep.Upkeep(spaces).run())))
        return spaces

    yield restart
    await stop()


async def call(spaces, space, name, /, **fields):
    operation = OPERATIONS[name]
    return await (await spaces.runner(space)).call(operation, operation.request_type(**fields))


async def until(probe):
    async with asyncio.timeout(60):
        while not probe():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_a_thousand_spaces_work_and_leave_memory_when_idle(start, request, store):
    spaces = await (start(request.getfixturevalue("database")) if store == "postgres" else start())
    names, worlds = [f"team-{number}" for number in range(1_000)], weakref.WeakSet()
    gc.disable()  # an idle sidecar never collects
    try:
        for name in names:
            await call(spaces, name, "put", key="k", json=f'"{name}"')
            worlds.add((await spaces.runner(name)).space.world)
        await until(lambda: not spaces.awake and not worlds)
    finally:
        gc.enable()
    for name in names:
        assert (await call(spaces, name, "get", key="k")).entry.json == f'"{name}"'


async def test_a_sleeping_space_is_loaded_for_its_timer(start):
    spaces = await start()
    written = await call(spaces, "a", "put", key="k", json="1", ttl_seconds=1.5)
    await until(lambda: "a" in spaces.asleep)
    await until(lambda: "a" in spaces.asleep and spaces.asleep["a"].position.revision > written.revision)
    assert not (await call(spaces, "a", "get", key="k")).HasField("entry")


async def test_time_asleep_counts_after_a_call_and_after_a_restart(start):
    spaces = await start()
    await call(spaces, "a", "put", key="k", json="1", ttl_seconds=3600)
    await until(lambda: "a" in spaces.asleep and spaces.asleep["a"].clock > 0.5)
    assert (await spaces.runner("a")).space.world.now > 0.5
    await until(lambda: "a" in spaces.asleep and spaces.asleep["a"].clock > 1)
    assert (await (await start()).runner("a")).space.world.now > 1


async def test_a_space_with_a_waiting_call_stays(start):
    spaces = await start()
    await call(spaces, "a", "put", key="k", json="1")
    watching = asyncio.create_task(call(spaces, "a", "watch", wait_seconds=30))
    await call(spaces, "b", "put", key="k", json="1")
    await until(lambda: "b" in spaces.asleep)
    await call(spaces, "a", "put", key="new", json="1")
    assert [change.key for change in (await watching).changes] == ["new"]


async def test_a_memory_store_keeps_every_space_that_holds_anything(start):
    spaces = await start("memory")
    await call(spaces, "written", "put", key="k", json="1")
    await call(spaces, "read", "get", key="k")
    await until(lambda: spaces.held() == {"written"})
    assert (await call(spaces, "written", "get", key="k")).entry.json == "1"


async def test_stored_spaces_are_served_beyond_a_lowered_limit(start):
    spaces = await start()
    for name in "abc":
        await call(spaces, name, "put", key="k", json="1")
    spaces = await start(settings=replace(SETTINGS, limits=Limits(spaces=1)))
    assert [(await call(spaces, name, "get", key="k")).entry.json for name in "abc"] == ["1"] * 3
