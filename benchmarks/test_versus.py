"""Outrider on SQLite beside Valkey and etcd, with every acknowledged write on disk in all three."""

import contextlib
import os
import shutil

import pytest
import uvloop

from benchmarks.versus import chart, contenders, servers
from benchmarks.versus.contenders import Etcd, Outrider, ValkeyGlide, ValkeyRedisPy
from benchmarks.versus.race import race
from outrider_server.process import SidecarProcess


@pytest.fixture(scope="module")
def races():
    yield (results := {})
    if results and (path := os.environ.get("BENCH_CHART")):
        chart.draw(results, path)


@pytest.fixture(params=["quiet", "busy"])
def load(request):
    """Everything is run on a quiet machine, and beside a process that keeps one core busy."""
    with servers.busy_core() if request.param == "busy" else contextlib.nullcontext():
        yield request.param


@pytest.fixture
def sidecar(tmp_path):
    (config := tmp_path / "outrider.yaml").write_text(contenders.CONFIG)
    with SidecarProcess(tmp_path / "outrider.db", config) as process:
        yield process


@pytest.fixture
def run_race(tmp_path, sidecar, load, figure, races):
    """Starts every server afresh, races those that can do the work, and returns their results by name."""

    async def run_all(entrants, work, agents, arguments):
        teams = {}
        async with contextlib.AsyncExitStack() as clients:
            for contender, address in entrants:
                await contender.open(address)
                clients.push_async_callback(contender.close)
                teams[contender.name] = [await getattr(contender, work)(*arguments) for _ in range(agents)]
            return await race(teams, *arguments)

    def run(title, work, agents, *arguments, ours=(), theirs=()):
        with contextlib.ExitStack() as running:
            entrants = [(kind(), sidecar.address) for kind in (Outrider, *ours)]
            if servers.valkey_program():
                places = running.enter_context(servers.valkey(tmp_path))
                entrants += [(kind(), places) for kind in (ValkeyGlide, ValkeyRedisPy, *theirs)]
            if hasattr(Etcd, work) and shutil.which("etcd") and load == "quiet":
                entrants.append((Etcd(), running.enter_context(servers.etcd(tmp_path))))
            results = uvloop.run(run_all(entrants, work, agents, arguments))
        if load == "quiet":
            races[title] = results
        for name, result in results.items():
            figure(f"{title}, {load}: {name}", str(result))
        return results

    return run


def best(results, peer):
    return max(
        (result for name, result in results.items() if name.startswith(peer)), key=lambda r: r.rate, default=None
    )


def against(figure, results, peer, target=None, ours="Outrider"):
    if rival := best(results, peer):
        ratio = results[ours].times(rival)
        figure(
            f"  {ours} against {rival.name}",
            f"{ratio:.2f} times",
            f"{target} times" if target else "",
            target and ratio >= target,
        )
    elif peer == "Valkey":
        figure(f"  against {peer}", f"skipped: {peer} is not on PATH")


def test_one_call_at_a_time(run_race, figure):
    ours, theirs = (contenders.OutriderBlocking, contenders.OutriderOverGrpc), [contenders.ValkeyBlocking]
    results = run_race("Compare-and-set, one agent", "compare_and_set", 1, ours=ours, theirs=theirs)
    for name in ("Outrider, blocking", "Outrider"):
        against(figure, results, "Valkey", 1, name)
    against(figure, results, "etcd")


def test_compare_and_set_by_64_agents(run_race, load, figure):
    results = run_race("Compare-and-set, 64 agents", "compare_and_set", 64, ours=[contenders.OutriderOverGrpc])
    against(figure, results, "Valkey", 3.5 if load == "quiet" else 2.5)
    against(figure, results, "Valkey", None, "Outrider, gRPC")
    against(figure, results, "etcd", 6)


def test_compare_and_set_by_512_agents(run_race, load, figure):
    results = run_race("Compare-and-set, 512 agents", "compare_and_set", 512)
    against(figure, results, "Valkey", 4 if load == "quiet" else 3.5)


def test_priced_holds_under_a_label_budget(run_race, figure):
    against(figure, run_race("Priced reserve and settle, 64 agents", "priced", 64), "Valkey", 2)


def test_holds_of_tokens(run_race, figure):
    against(figure, run_race("Reserve and settle of tokens, 64 agents", "reserve_and_settle", 64), "Valkey", 2)


def test_batches_of_200(run_race, figure):
    against(figure, run_race("Compare-and-set, batches of 200", "batch", 1, 200), "Valkey", 1)


def test_send_beside_compare_and_set(sidecar, load, figure):
    async def run():
        await (outrider := Outrider()).open(sidecar.address)
        try:
            works = {"send": outrider.send, "put": outrider.compare_and_set}
            return await race({name: [await work() for _ in range(64)] for name, work in works.items()})
        finally:
            await outrider.close()

    results = uvloop.run(run())
    share = results["send"].times(results["put"])
    figure(f"Send of 1 KiB, delivered, 64 agents, {load}", str(results["send"]))
    figure("  against our compare-and-set", f"{share:.2f} times", "0.5 times", share >= 0.5)
