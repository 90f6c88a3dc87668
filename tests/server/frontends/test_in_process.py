"""The ordinary clients, inside the sidecar's own process."""

import asyncio

import pytest

from outrider import AccessDenied, AsyncClient, Client, Conflict, InvalidCall, Unavailable
from outrider_server.frontends.in_process import InProcess


async def test_calls_are_served_alone_in_batches_and_after_a_wait(inside):
    client = AsyncClient._over(InProcess(inside.entry, "supervisor"))
    task = await client.open_task()
    waiting = asyncio.create_task(task.agent("b").receive(wait=30))
    await asyncio.gather(*(client.board.put(f"k{n}", n) for n in range(20)))
    await task.agent("a").send("b", "hello")
    assert [mail.text for mail in await waiting] == ["hello"]
    with pytest.raises(Conflict):
        await client.board.put("k3", 0)
    with pytest.raises(InvalidCall):
        await client.board.get("")


async def test_a_thread_can_use_the_blocking_client(inside):
    client = Client._over(InProcess(inside.entry, "supervisor"))
    assert (await asyncio.to_thread(client.board.put, "k", 1)).value == 1


@pytest.mark.parametrize(("token", "cause"), [("", "needs a token"), ("guess", "does not know"), ("agent", "may not")])
async def test_tokens_bind_as_they_do_over_grpc(inside, token, cause):
    with pytest.raises(AccessDenied, match=cause):
        await AsyncClient._over(InProcess(inside.entry, token)).pause()


async def test_no_reply_comes_before_the_commit(inside):
    await (client := AsyncClient._over(InProcess(inside.entry, "supervisor"), timeout=0.5)).board.get("k")
    inside.disk.clear()
    with pytest.raises(Unavailable):
        await client.board.put("k", 1)
