"""Sidecars that share one PostgreSQL, which keeps its defaults and so writes every commit to disk."""

import contextlib
import signal
import statistics
import time

import asyncpg
import grpc
import psutil
import pytest
import uvloop

from benchmarks.versus.contenders import GuardedUpdate, Outrider
from benchmarks.versus.race import drive, race
from outrider import Client
from outrider.v1.board_pb2 import GetRequest, PutRequest
from outrider.v1.board_pb2_grpc import BoardServiceStub
from outrider_core.engine.space import Commit
from outrider_server.process import SidecarProcess
from outrider_server.stores import open_store
from tests.postgres import Postgres, require_postgres

MIB = 1024 * 1024
TAKEOVERS = 3


@pytest.fixture(scope="module")
def postgres():
    require_postgres()
    with Postgres() as server:
        yield server


@pytest.mark.parametrize(
    ("how", "mebibytes", "target"), [(signal.SIGKILL, 0, 5), (signal.SIGTERM, 0, 1), (signal.SIGKILL, 100, None)]
)
def test_time_to_take_over(postgres, figure, how, mebibytes, target):
    """From the signal until a caller of another sidecar has had a write acknowledged by the new owner."""
    times = []
    for _ in range(TAKEOVERS):
        database = postgres.new_database()
        with SidecarProcess(database) as owner, SidecarProcess(database) as other, Client(other.address) as caller:
            with Client(owner.address) as first:
                for number in range(1 + mebibytes):
                    first.board.put(f"bulk/{number}", bytes(MIB if number else 1))
            caller.board.put("k", 0)
            began = time.perf_counter()
            owner.process.send_signal(how)
            while postgres.sql("SELECT epoch FROM outrider.spaces", database) == "0":  # still the old owner's
                caller.board.put("k", 1, overwrite=True)
            caller.board.put("k", 2, overwrite=True)
            times.append(time.perf_counter() - began)
    work = f"Takeover after {how.name}" + (f", of {mebibytes} MiB" if mebibytes else "")
    measured = f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
    figure(work, measured, f"under {target} s" if target else "", target and max(times) < target)


async def near_far_and_bare(database, owner, other, agents):
    async with contextlib.AsyncExitStack() as clients:
        near, far, teams = Outrider(), Outrider(), {}
        await near.open(owner.address, "team")
        await far.open(other.address, "team")
        contenders = {"at the owner": near, "through the hop": far}
        for connections in {agents, min(agents, 16)}:
            await (bare := GuardedUpdate()).open(database, connections)
            contenders[f"guarded UPDATE, {connections} connections"] = bare
        for name, contender in contenders.items():
            clients.push_async_callback(contender.close)
            teams[name] = [await contender.compare_and_set() for _ in range(agents)]
        return await race(teams)


@pytest.mark.parametrize("agents", [1, 64])
def test_compare_and_set_beside_a_guarded_update(postgres, figure, agents):
    with SidecarProcess(database := postgres.new_database()) as owner, SidecarProcess(database) as other:
        results = uvloop.run(near_far_and_bare(database, owner, other, agents))
    for name, result in results.items():
        figure(f"PostgreSQL, {agents} agents: {name}", str(result))
    near, far, *bare = results.values()
    figure("  the hop adds, at p50", f"{(far.latency(50) - near.latency(50)) * 1e3:.2f} ms")
    if agents > 1:
        best = max(bare, key=lambda result: result.rate)
        figure("  at the owner, against UPDATE", f"{near.times(best):.2f} times", "3 times", near.times(best) >= 3)
        figure("  through the hop, against UPDATE", f"{far.times(best):.2f} times")


def cpu_seconds(postgres):
    server = psutil.Process(postgres.process.pid)
    return sum(sum(process.cpu_times()[:4]) for process in (server, *server.children()))


def test_what_postgres_pays_for_commits_and_for_a_thousand_sidecars(postgres, figure):
    """The store's own statements, with no sidecar to share the cores."""

    async def cost_of(work, steps, db):
        await drive(steps, 0.5)
        cpu, logged = cpu_seconds(postgres), await db.fetchval("SELECT pg_current_wal_lsn()")
        rate, latencies = await drive(steps, 4)
        cpu, logged = cpu_seconds(postgres) - cpu, await db.fetchval("SELECT pg_current_wal_lsn()") - logged
        each = f"{cpu / len(latencies) * 1e6:,.0f} µs of its CPU and {logged / len(latencies):,.0f} B of log each"
        figure(f"PostgreSQL alone: {work}", f"{rate:,.0f}/s; {each}")

    def committing(store, space, size):
        commit = Commit(1, 0.0, bytes(size), [])
        return lambda: store.append(space, store._claims[space].head + 1, commit)

    async def run(database):
        store, db = await open_store(database), await asyncpg.connect(database)
        await (roster := store.roster).join("unix:nowhere", False)
        for space in (spaces := [f"team-{number}" for number in range(8)]):
            await store.load(space)
        for size in (300, 10_000):
            await cost_of(f"commits of {size:,} B, 8 spaces", [committing(store, space, size) for space in spaces], db)
        await db.execute(
            """INSERT INTO outrider.sidecars SELECT n, 'nowhere', false, '', now(), now() + interval '1 day'
                FROM generate_series(1, 1000) n;
            INSERT INTO outrider.spaces (name, owner) SELECT n::text::bytea, n % 1000 + 1
                FROM generate_series(1, 10000) n;
            ANALYZE"""
        )

        async def look_for_orphans():
            await roster.bury_the_dead()
            await roster.orphans(32)

        await cost_of("heartbeats", [roster.beat], db)
        await cost_of("checks of 10 routes", [lambda: roster.owners(list(map(str, range(1, 11))))], db)
        await cost_of("looks for orphans", [look_for_orphans], db)
        await db.close()
        await store.close()

    uvloop.run(run(postgres.new_database()))


@pytest.mark.parametrize("idle", ["1h", "0.5s"])
def test_memory_of_thousands_of_spaces(postgres, figure, tmp_path, idle):
    def timed_get(name):
        began = time.perf_counter()
        assert board.Get(GetRequest(space=name, key="notes")).HasField("entry")
        return time.perf_counter() - began

    (config := tmp_path / "outrider.yaml").write_text(f"limits: {{idle_space: {idle}}}")
    with SidecarProcess(postgres.new_database(), config) as sidecar, grpc.insecure_channel(sidecar.address) as channel:
        board, process = BoardServiceStub(channel), psutil.Process(sidecar.process.pid)
        sizes = [process.memory_info().rss]
        for first in (0, 1_000, 2_000):
            for number in range(first, first + 1_000):
                board.Put(PutRequest(space=str(number), key="notes", data=bytes(100 * 1024)))
            time.sleep(2)
            sizes.append(process.memory_info().rss)
        read = statistics.median(timed_get(str(number)) for number in range(100))
    measured = f"{', '.join(f'{size / 1e6:.0f}' for size in sizes)} MB; the next read of one {read * 1e3:.1f} ms"
    figure(f"0 to 3,000 spaces of 100 KiB, idle_space {idle}", measured)
