"""Callers that ask too much. Memory stays bounded, and a quiet agent keeps its lock."""

import asyncio
import contextlib
import itertools
import statistics

import grpc
import pytest

from outrider import AsyncClient, Client, InvalidCall, Refused
from outrider._transport.methods import BATCH, PIPELINE
from outrider.v1.common_pb2 import REASON_QUOTA
from outrider.v1.pipeline_pb2 import BatchRequest
from tests.faults.disks import blind_to_stalls, fault, faulty_disk
from tests.faults.probes import MIB, call, connect, memory_mib


@contextlib.contextmanager
def unharmed(sidecar, growth_mib):
    """A quiet agent, on a thread and a connection of its own, holds a lock throughout."""
    with Client(sidecar.address) as client:
        quiet = client.open_task().agent("quiet")
        with quiet.lock("k"):
            before = memory_mib(sidecar)
            yield
            grown = memory_mib(sidecar) - before
            print(f"memory grew by {grown:.0f} MiB")
            assert grown < growth_mib
            quiet.board.put("k", "refused if the lease has lapsed")


async def renew_in_a_flood(sidecar, send, at_once):
    """Returns, for each of a quiet agent's renewals, how many of the flood's calls were served while it waited."""
    served, waits = [], []

    async def keep_sending():
        while True:
            try:
                served.append(bool(await send(loud)))
            except grpc.aio.AioRpcError as error:
                if error.code().name not in ("UNAVAILABLE", "CANCELLED"):  # a flood may be turned away
                    raise

    async with connect(sidecar, grpc.aio) as quiet, connect(sidecar, grpc.aio) as loud, asyncio.TaskGroup() as group:
        token = (await call(quiet, "acquire_lock", key="lease")).token
        senders = [group.create_task(keep_sending()) for _ in range(at_once)]
        while len(waits) < 5 or len(served) < at_once:
            before = len(served)
            with contextlib.suppress(grpc.aio.AioRpcError):  # as the client would, it tries again
                assert not (await call(quiet, "renew_lock", key="lease", token=token)).HasField("refusal")
                waits.append(len(served) - before)
            await asyncio.sleep(0.05)
        for sender in senders:
            sender.cancel()
    print("served during each renewal:", waits)
    return waits


@pytest.mark.integration
@pytest.mark.parametrize(("at_once", "size"), [(2_000, 100), (200, MIB)], ids=["small", "large"])
async def test_a_flood_of_single_calls(start, at_once, size):
    sidecar, write = start(), {"key": "k", "data": bytes(size), "overwrite": True}
    with unharmed(sidecar, growth_mib=300 + 2 * at_once * size / MIB):  # gRPC itself buffers what has been sent
        await renew_in_a_flood(sidecar, lambda channel: call(channel, "put", **write), at_once)


@pytest.mark.integration
async def test_a_flood_of_full_batches(start):
    sidecar, at_once = start(), 100
    calls = [{"put": {"key": str(number), "json": "1", "overwrite": True, "ttl_seconds": 60}} for number in range(1000)]
    batch = BatchRequest(calls=calls).SerializeToString()
    with unharmed(sidecar, growth_mib=200):
        waits = await renew_in_a_flood(sidecar, lambda channel: channel.unary_unary(BATCH)(batch), at_once)
    assert statistics.median(waits) < at_once / 4, "renewals should overtake the backlog"


async def test_large_calls_beyond_what_may_be_in_flight_are_turned_away_and_small_ones_are_not(start):
    sidecar, value = start(faulty_disk, blind_to_stalls), bytes(2 * MIB)
    async with connect(sidecar, grpc.aio) as channel:
        with fault(sidecar, "hangs"):
            puts = [asyncio.ensure_future(call(channel, "put", key=str(key), data=value)) for key in range(17)]
            (turned_away,), taken = await asyncio.wait(puts, return_when=asyncio.FIRST_COMPLETED)
            assert "bytes of large requests" in turned_away.exception().details()
            assert (await call(channel, "get", space="other", key="k")).revision == 0
        assert all(reply.version for reply in await asyncio.gather(*taken))
        assert (await call(channel, "put", key="again", data=value)).version


async def test_a_stream_that_sends_and_never_reads_is_made_to_wait(start):
    sidecar = start()
    batch = BatchRequest(calls=[{"get": {"key": "large"}}, {"get": {"key": "x" * 1000}}]).SerializeToString()
    async with connect(sidecar, grpc.aio) as channel:
        await call(channel, "put", key="large", data=bytes(MIB // 2))
        with unharmed(sidecar, growth_mib=100):
            stream = channel.stream_stream(PIPELINE)()
            with contextlib.suppress(TimeoutError):
                for _ in range(100_000):
                    await asyncio.wait_for(stream.write(batch), 0.5)
                pytest.fail("the sidecar took every batch")


@pytest.mark.integration
def test_a_watcher_that_does_not_read_costs_nothing_and_is_told_that_it_fell_behind(start):
    sidecar = start()
    with Client(sidecar.address) as client, unharmed(sidecar, growth_mib=100):
        changes = client.board.watch(after_revision=client.board.put("k", 0).version - 1, wait=5)
        next(changes)
        for _ in range(120):
            client.board.put("k", bytes(MIB), overwrite=True)
        with pytest.raises(Refused, match="no longer kept"):
            next(changes)


async def test_a_hundred_writers_of_one_key_lose_no_update(start):
    sidecar, attempts = start(), itertools.count()

    def add_one(count):
        next(attempts)
        return count + 1

    async with AsyncClient(sidecar.address) as client:
        with unharmed(sidecar, growth_mib=50):
            await asyncio.gather(*(client.board.update("count", add_one, default=0) for _ in range(100)))
        assert (await client.board.get("count")).value == 100
    assert next(attempts) < 1_000  # racing alone would take about 5,000


@pytest.mark.integration
async def test_five_thousand_waiting_receivers_each_get_their_message(start):
    sidecar = start(config="limits: {waiters: 5000}")
    names = [f"agent{number}" for number in range(5_000)]
    async with AsyncClient(sidecar.address, timeout=100) as client, connect(sidecar, grpc.aio) as channel:
        task = await client.open_task(max_tokens=10**9, max_turns=10**6)
        with unharmed(sidecar, growth_mib=400):
            waits = [
                asyncio.ensure_future(call(channel, "receive", task=task.id, agent=name, wait_seconds=100, timeout=110))
                for name in (*names, "extra")
            ]
            (refused,), _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            assert (refused.result().refusal.reason, refused.result().refusal.limit.name) == (
                REASON_QUOTA,
                "limits.waiters",
            )
            waiting = {name: wait for name, wait in zip((*names, "extra"), waits, strict=True) if wait is not refused}
            await asyncio.gather(*(task.agent("boss").send(name, f"job of {name}") for name in waiting))
            for name, wait in waiting.items():
                assert [message.text for message in (await wait).messages] == [f"job of {name}"]


async def test_reading_endless_new_spaces_keeps_none_and_disturbs_no_wait(start):
    sidecar = start(config="limits: {spaces: 5}")
    async with connect(sidecar, grpc.aio) as channel:
        watch = call(channel, "watch", space="empty", after_revision=0, wait_seconds=60)
        for number in range(200):
            assert (await call(channel, "get", space=str(number), key="k")).revision == 0
        await call(channel, "put", space="empty", key="k", json="1")
        assert len((await watch).changes) == 1


def test_writing_to_endless_new_spaces_meets_a_limit_that_spares_those_there_are(start):
    def put(space):
        with Client(sidecar.address, space) as client:
            client.board.put("k", 1, overwrite=True)

    sidecar = start(config="limits: {spaces: 3}")
    for space in "abc":
        put(space)
    sidecar.stop()
    sidecar = start(config="limits: {spaces: 2}")
    with pytest.raises(InvalidCall, match=r"3 spaces, and limits\.spaces is 2"):
        put("d")
    for space in "abc":
        put(space)


def test_large_calls_that_fail_are_not_left_for_the_garbage_collector(start):
    sidecar, value = start(), bytes(MIB)
    with connect(sidecar) as channel, unharmed(sidecar, growth_mib=40):
        for _ in range(80):
            with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
                call(channel, "put", key="", data=value)
