"""A grant whose caller has gone is given back, and a process that has forked is told at once what it cannot do."""

import asyncio
import socket
import subprocess
import sys
from concurrent import futures

import pytest

from outrider import Client, InvalidCall, OutriderError
from tests.support import PLENTY, eventually

EMPTY_SETTINGS_FRAME = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


async def cancel_in_flight(calls, turns):
    jobs = [asyncio.ensure_future(call) for call in calls]
    for _ in range(turns):
        await asyncio.sleep(0)
    for job in jobs:
        job.cancel()
    assert all(isinstance(it, asyncio.CancelledError) for it in await asyncio.gather(*jobs, return_exceptions=True))


@pytest.mark.parametrize("wait", [0, 5])
@pytest.mark.parametrize("turns", [1, 3])
async def test_cancelled_holds_and_locks_are_given_back(async_sidecar, sidecar, wait, turns):
    coder = (await async_sidecar.open_task("t", **PLENTY)).agent("coder")
    await cancel_in_flight([coder.reserve(1000, wait=wait) for _ in range(100)], turns)
    await cancel_in_flight([coder.lock(str(number), wait=wait).__aenter__() for number in range(20)], turns)
    await async_sidecar.close()
    task = sidecar.task("t")
    eventually(lambda: not (task.status().held.tokens or task.board.locks()), within=10)
    assert task.status().spent.tokens == 0


async def test_a_hold_under_a_request_id_stays_for_its_repeat(async_sidecar):
    coder = (task := await async_sidecar.open_task()).agent("coder")
    await cancel_in_flight([coder.reserve(1000, request_id="once")], 3)
    await (await coder.reserve(1000, request_id="once")).settle(700)
    status = await task.status()
    assert (status.spent.tokens, status.held.tokens) == (700, 0)


FORKING = """
import asyncio, os, sys, outrider

async def use(client):
    await client.board.put(str(os.getpid()), 1)

async def main():
    await use(client := outrider.AsyncClient(*sys.argv[1:], timeout=600))
    if pid := os.fork():
        os.waitpid(pid, 0)
        return await client.board.get("the parent goes on")
    def in_the_child():
        try:
            asyncio.run(use(outrider.AsyncClient(*sys.argv[1:], timeout=600)))
            print("worked", flush=True)
        except outrider.OutriderError as error:
            print(error, flush=True)
    import threading
    thread = threading.Thread(target=in_the_child)
    thread.start()
    thread.join()
    os._exit(0)

asyncio.run(main())
"""


def test_a_forked_child_works_or_is_told_why_not(shared_sidecar, space):
    command = [sys.executable, "-c", FORKING, shared_sidecar.address, space]
    said = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    assert said == "worked\n" or "fork" in said


@pytest.mark.parametrize("wait", [float("nan"), -1, float("inf"), "5"])
async def test_a_wait_must_be_a_number_of_seconds(sidecar, async_sidecar, wait):
    with pytest.raises(InvalidCall, match="wait"):
        sidecar.open_task().agent("coder").receive(wait=wait)
    with pytest.raises(InvalidCall, match="wait"):
        await (await async_sidecar.open_task()).agent("coder").reserve(1, wait=wait)


def test_the_authority_is_the_address():
    with socket.create_server(("127.0.0.1", 0)) as server, futures.ThreadPoolExecutor() as pool:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        client = Client(address, timeout=1, token="")
        calling = pool.submit(client.spaces)
        with server.accept()[0] as connection:
            connection.sendall(EMPTY_SETTINGS_FRAME)
            sent = b""
            while b"authority" not in sent:
                sent += connection.recv(4096)
        assert isinstance(calling.exception(), OutriderError)
        client.close()
    assert address.encode() in sent
