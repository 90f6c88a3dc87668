import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import OutriderError, Unavailable
from tests.client.proxy import LossyProxy
from tests.support import eventually


@pytest.fixture
def proxy(shared_sidecar):
    with LossyProxy(shared_sidecar.address) as proxy:
        yield proxy


def test_a_batched_call_whose_reply_is_lost_runs_once(new_client, proxy, space):
    client = new_client(proxy.address, space)
    task = client.open_task("unmistakable")
    proxy.lose, proxy.losses_left = b"unmistakable", 2
    task.child()  # its name is made up, so a second run would open a second child
    assert (proxy.losses_left, task.status().descendants) == (0, 1)


def test_a_waiting_call_whose_reply_is_lost_gets_that_reply(new_client, proxy, space):
    task = new_client(proxy.address, space).open_task()
    task.agent("coder").send("qa", "unmistakable")
    proxy.lose, proxy.losses_left = b"unmistakable", 2
    (message,) = task.agent("qa").receive(wait=5)
    assert (proxy.losses_left, message.deliveries) == (0, 1)


def test_with_no_sidecar_a_call_is_unavailable_at_its_deadline(new_client):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        agent = new_client(address, timeout=0.2).task("t").agent("coder")
        for call in (lambda: agent.send("qa", "hello"), lambda: agent.receive(wait=0.05)):
            started = time.monotonic()
            with pytest.raises(Unavailable, match=address):
                call()
            assert time.monotonic() - started >= 0.19


def test_a_lock_and_a_watch_carry_on_through_a_crash(new_client, serve):
    process = serve()
    coder = new_client(process.address).open_task().agent("coder")
    with ThreadPoolExecutor() as pool, coder.lock("k") as lock:
        change = pool.submit(next, coder.board.watch(after_revision=0, wait=30))
        process.restart()
        written = coder.board.put("k", 1)
        assert change.result() == written
    assert not lock.lost


def test_closing_a_client_ends_its_waits(client, sidecar):
    task = sidecar.open_task()
    with ThreadPoolExecutor() as pool, task.agent("holder").lock("k"):
        waiting = pool.submit(client.task(task.id).agent("waiter").lock("k", wait=60).__enter__)
        eventually(lambda: task.board.locks()[0].waiters)
        client.close()
        assert isinstance(waiting.exception(), OutriderError)
        eventually(lambda: not task.board.locks()[0].waiters)
    with pytest.raises(OutriderError, match="closed"):
        client.board.get("k")
