"""Tasks and spaces that nobody ends, and the quotas that they fill."""

import asyncio
import json
import time

import httpx
import pytest

from outrider import AsyncClient, Client, Refused
from outrider_core.settings import Settings
from outrider_server.runtime.spaces import Spaces
from outrider_server.stores import open_store
from tests.support import eventually, free_port, run_cli

SMALL = "limits: {space_bytes: 1MiB}"


async def abandon(address, count):
    async def request(number):
        task = await client.open_task(f"request-{number}", labels={"from": "web"})
        await task.agent("assistant").charge(number % 7 + 1)

    async with AsyncClient(address) as client:
        for first in range(0, count, 100):
            await asyncio.gather(*map(request, range(first, first + 100)))


def test_abandoned_tasks_leave_the_quota_and_come_back_when_named(start, either_store):
    sidecar = start(SMALL, store=either_store)
    (busy := sidecar.client.open_task("busy", max_tokens=50)).board.put("k", "early")
    asyncio.run(abandon(sidecar.address, 2_000))
    for _ in range(2):
        busy.board.put("k", "late", overwrite=True)
        assert sidecar.client.task("request-3").status().spent.tokens in (4, 5)
        sidecar.restart()
    sidecar.client.task("request-3").agent("assistant").charge(1)
    assert sidecar.client.task("request-3").status().spent.tokens == 5
    assert sum(1 for _ in sidecar.client.tasks(state="running")) == 2_001
    with pytest.raises(Refused, match="max_tokens"):
        busy.agent("coder").charge(51)


def test_only_so_many_stay_in_memory_though_their_bytes_would_fit(connect):
    page = f"127.0.0.1:{free_port()}"
    client = connect("limits: {space_bytes: 25MiB}", flags=["--metrics", page])
    asyncio.run(abandon(client.process.address, 1_300))
    assert 'outrider_tasks{space="default"} 1024.0' in httpx.get(f"http://{page}/metrics", trust_env=False).text
    assert client.task("request-3").status().spent.tokens == 4


def test_they_can_all_be_cancelled_at_once(start):
    sidecar = start(SMALL)
    asyncio.run(abandon(sidecar.address, 1_000))
    assert sidecar.run("cancel", "--state", "running").returncode == 0
    assert not any(sidecar.client.tasks(state="running"))


def test_a_task_that_has_left_memory_still_expires(start, either_store):
    sidecar = start("limits: {idle_space: 100ms, idle_task: 1500ms}", store=either_store)
    sidecar.client.open_task("forgotten")
    assert [it.id for it in eventually(lambda: list(sidecar.client.tasks(state="cancelled")))] == ["forgotten"]


def test_a_read_makes_no_space_and_a_command_warns_of_an_unknown_one(start, either_store):
    sidecar = start(store=either_store)
    with Client(sidecar.address, "typo") as client:
        assert (client.board.get("k"), list(client.tasks()), client.escalations()) == (None, [], [])
    assert "there is no space 'typo'" in sidecar.run("tasks", "--space", "typo").stderr
    assert json.loads(sidecar.run("spaces", "--json").stdout) == ["default"]
    paused = sidecar.run("pause", "--space", "typo")
    assert (paused.returncode, "there is no space 'typo'" in paused.stderr) == (0, True)
    assert sidecar.client.spaces() == ["default", "typo"]


def test_a_deleted_space_stays_deleted_and_reuses_no_number(start, either_store):
    sidecar = start(store=either_store)
    with Client(sidecar.address, "old") as client:
        client.open_task("done").finish()
        client.open_task("running")
        sidecar.set_clock(-3600)
        version = client.board.put("k", 1).version
        assert "unfinished tasks" in sidecar.run("spaces", "--delete", "old").stderr
        assert sidecar.run("spaces", "--delete", "old", "--force").returncode == 0
        sidecar.restart()
        assert (sidecar.client.spaces(), client.board.get("k"), list(client.tasks())) == (["default"], None, [])
        assert client.board.put("k", 2).version > version


def test_an_empty_space_is_dropped_but_not_one_with_a_pause_or_spending(start, either_store):
    config = """
    limits: {idle_space: 100ms, retention: 100ms, retry_window: 100ms}
    space_budgets: {spent: {per: month, max_tokens: 100}}
    """
    sidecar = start(config, store=either_store)
    for name in ("spent", "paused", "empty"):
        with Client(sidecar.address, name) as client:
            (task := client.open_task()).agent("coder").charge(10)
            task.finish()
            if name == "paused":
                client.pause()
    eventually(lambda: "empty" not in sidecar.client.spaces())
    time.sleep(0.5)
    assert sidecar.client.spaces() == ["default", "paused", "spent"]


def test_a_workflow_version_that_no_task_follows_is_freed_and_a_retry_still_has_it(start):
    def config(version):
        return f"stages: {{NEW: [{{target: reader, id: rule-{version}-{'x' * 500}, next: DONE}}]}}"

    for version in range(3):
        sidecar = start(config(version))
        sidecar.client.start(id=f"run-{version}").cancel()
        sidecar.stop()
    assert not world_of(sidecar.store).definitions
    (task := start(config(9)).client.task("run-0")).retry()
    assert task.trace()[-1].details["rule"].startswith("rule-0-")


def world_of(path):
    async def load():
        spaces = Spaces(store := await open_store(str(path)), Settings())
        world = (await spaces.runner("default")).space.world
        await spaces.stop()
        await store.close()
        return world

    return asyncio.run(load())


@pytest.mark.parametrize(
    ("quota", "limit", "user"),
    [("space_bytes", "1100kB", "task 'hog'"), ("board_keys", 10, "task 'hog'"), ("mailbox_messages", 10, "'qa'")],
)
def test_a_quota_that_is_nearly_reached_is_logged_and_shown_with_what_uses_it(connect, tmp_path, quota, limit, user):
    with (tmp_path / "log").open("wb") as log:
        page = f"127.0.0.1:{free_port()}"
        client = connect(f"limits: {{{quota}: {limit}}}", log=log, flags=["--metrics", page])
    task = client.open_task("hog", max_turns=100)
    for number in range(9):
        task.board.put(str(number), bytes(100_000))
        task.agent("coder").send("qa", f"Look at part {number}, {number**9} of {'abcdefghi'[number] * 9}.")
    (shown,) = json.loads(run_cli("status", "--json", "--address", client.process.address).stdout)["quotas"]
    assert (shown["quota"], user in shown["message"]) == (quota, True)
    eventually(lambda: f"limits.{quota} is" in (tmp_path / "log").read_text())
    assert f'outrider_quota_used_ratio{{quota="{quota}"' in httpx.get(f"http://{page}/metrics", trust_env=False).text
