"""Outrider on SQLite beside Valkey and etcd, with every acknowledged write on disk in all three."""

import contextlib
import os
import shutil

import pytest
import uvloop

from benchmarks.versus import chart, servers
from benchmarks.versus.contenders import Etcd, Outrider, ValkeyGlide, ValkeyRedisPy
from benchmarks.versus.race import race
from outrider_server.process import SidecarProcess


@pytest.fixture(scope="module")
def races():
    yield (results := {})
    if results and (path := os.environ.get("BENCH_CHART")):
        chart.draw(results, path)


@pytest.fixture
def run_race(tmp_path, figure, races):
    """Starts every server afresh, races those that can do the work, and returns their results by name."""

    async def run_all(entrants, work, agents, arguments):
        teams = {}
        async with contextlib.AsyncExitStack() as clients:
            for contender, address in entrants:
                await contender.open(address)
                clients.push_async_callback(contender.close)
                teams[contender.name] = [await getattr(contender, work)(*arguments) for _ in range(agents)]
            return await race(teams, *arguments)

    def run(title, work, agents, *arguments):
        with contextlib.ExitStack() as running:
            entrants = [(Outrider(), running.enter_context(SidecarProcess(tmp_path / "outrider.db")).address)]
            if servers.valkey_program():
                port = running.enter_context(servers.valkey(tmp_path))
                entrants += [(ValkeyGlide(), port), (ValkeyRedisPy(), port)]
            if hasattr(Etcd, work) and shutil.which("etcd"):
                entrants.append((Etcd(), running.enter_context(servers.etcd(tmp_path))))
            races[title] = results = uvloop.run(run_all(entrants, work, agents, arguments))
        for name, result in results.items():
            figure(f"{title}: {name}", str(result))
        return results

    return run


def best(results, peer):
    return max(
        (result for name, result in results.items() if name.startswith(peer)), key=lambda r: r.rate, default=None
    )


def against(figure, results, peer, target):
    if (rival := best(results, peer)) is None:
        figure(f"  against {peer}", f"skipped: {peer} is not on PATH")
        return
    ratio = results["Outrider"].times(rival)
    figure(
        f"  against {rival.name}", f"{ratio:.2f} times", f"{target} times" if target else "", target and ratio >= target
    )


def test_compare_and_set_by_64_agents(run_race, figure):
    results = run_race("Compare-and-set, 64 agents", "compare_and_set", 64)
    against(figure, results, "Valkey", 2)
    against(figure, results, "etcd", 6)


def test_compare_and_set_by_512_agents(run_race, figure):
    against(figure, run_race("Compare-and-set, 512 agents", "compare_and_set", 512), "Valkey", 3)


@pytest.mark.parametrize("agents", [64, 512])
def test_reserve_then_settle(run_race, figure, agents):
    against(figure, run_race(f"Reserve and settle, {agents} agents", "reserve_and_settle", agents), "Valkey", 2)


def test_batches_of_200(run_race, figure):
    against(figure, run_race("Compare-and-set, batches of 200", "batch", 1, 200), "Valkey", 1)


def test_one_call_at_a_time(run_race, figure):
    results = run_race("Compare-and-set, one agent", "compare_and_set", 1)
    against(figure, results, "Valkey", None)
    if etcd := results.get("etcd"):
        ratio = results["Outrider"].latency(50) / etcd.latency(50)
        figure("  p50 against etcd's", f"{ratio:.2f} times", "at most 1", ratio <= 1)
    else:
        against(figure, results, "etcd", None)


def test_send_beside_compare_and_set(tmp_path, figure):
    async def run(address):
        await (outrider := Outrider()).open(address)
        try:
            works = {"send": outrider.send, "put": outrider.compare_and_set}
            return await race({name: [await work() for _ in range(64)] for name, work in works.items()})
        finally:
            await outrider.close()

    # Nobody reads the mail, so the space is given room for all of it.
    (config := tmp_path / "outrider.yaml").write_text("limits: {space_bytes: 2GiB}")
    with SidecarProcess(tmp_path / "outrider.db", config) as sidecar:
        results = uvloop.run(run(sidecar.address))
    share = results["send"].times(results["put"])
    figure("Send of 1 KiB, delivered, 64 agents", str(results["send"]))
    figure("  against our compare-and-set", f"{share:.2f} times", "0.33 times", share >= 1 / 3)
