"""The local channel, against a real sidecar."""

import asyncio
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from outrider import AccessDenied, AsyncClient, Client, InvalidCall, Unavailable, _local
from outrider._transport.methods import METHODS
from outrider.v1.board_pb2 import GetRequest
from tests.faults.probes import MIB, memory_mib
from tests.support import eventually, run_cli, self_signed


@pytest.fixture
def address():
    with tempfile.TemporaryDirectory() as short:
        yield f"local:{short}/s"


def uses_grpc(address, **options):
    program = f"""
import sys, outrider
outrider.Client({address!r}, **{options!r}).board.put("k", 1, overwrite=True)
print("grpc" in sys.modules)
"""
    return subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"


def test_a_client_of_a_loopback_port_finds_the_channel_and_uses_grpc_without_it(serve):
    sidecar = serve()
    path = Path(_local.path_beside(sidecar.address))
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert not uses_grpc(sidecar.address.replace("127.0.0.1", "localhost"))
    path.unlink()
    assert uses_grpc(sidecar.address)
    sidecar.restart()
    sidecar.stop()
    assert not path.exists()


def test_a_sidecar_with_tls_opens_no_channel_unasked(serve, tmp_path):
    cert, key = self_signed(tmp_path, "sidecar")
    sidecar = serve(flags=["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert])
    # A sidecar that was killed on the same port may have left its file behind.
    with socket.socket(socket.AF_UNIX) as probe, pytest.raises((FileNotFoundError, ConnectionRefusedError)):
        probe.connect(_local.path_beside(sidecar.address))


def test_a_folder_that_others_can_write_to_is_not_trusted(tmp_path):
    (folder := tmp_path / "shared").mkdir(0o700)
    (link := tmp_path / "link").symlink_to(folder)
    assert (_local.is_private(folder), _local.is_private(link)) == (True, False)
    folder.chmod(0o777)
    assert not _local.is_private(folder)


def test_tokens_limits_and_commands_work_as_over_grpc(serve, address, tmp_path):
    (tokens := tmp_path / "tokens.yaml").write_text(
        "tokens: [{name: app, secret: a-secret-of-16-letters, role: supervisor, spaces: [default]}]"
    )
    serve(listen=address, flags=["--tokens", tokens])
    for options in ({"token": ""}, {"token": "a-secret-of-16-letters", "space": "other"}):
        with Client(address, **options) as client, pytest.raises(AccessDenied):
            client.board.get("k")
    with Client(address, token="a-secret-of-16-letters") as client:
        with pytest.raises(InvalidCall, match="may have 33,554,432"):
            client.board.put("k", bytes(33 * MIB))
        client.board.put("k", value := os.urandom(2 * MIB))
        assert (client.board.get("k").value, client.spaces()) == (value, ["default"])
    second = run_cli("serve", "--listen", address, "--store", "memory")
    assert "in use by another sidecar" in second.stderr


async def test_a_wait_ends_with_its_caller_and_rides_through_a_kill(serve, address):
    sidecar = serve(listen=address)
    async with AsyncClient(address) as client:
        task = await client.open_task()
        mail = asyncio.create_task(task.agent("qa").receive(wait=60))
        async with task.agent("coder").lock("draft"):
            for ending in ("cancel", "close"):
                async with AsyncClient(address) as other:
                    waiting = asyncio.create_task(other.task(task.id).agent("late").lock("draft", wait=60).__aenter__())
                    while not (await task.board.locks())[0].waiters:
                        await asyncio.sleep(0.01)
                    waiting.cancel() if ending == "cancel" else await other.close()
                    while (await task.board.locks())[0].waiters:
                        await asyncio.sleep(0.01)
                    await asyncio.gather(waiting, return_exceptions=True)
            await asyncio.to_thread(sidecar.restart)
        await task.agent("coder").send("qa", "Back again.")
        assert [message.text for message in await mail] == ["Back again."]


@pytest.mark.parametrize("ending", ["interrupt()", "asyncio.run(close())", "uvloop.run(close())"])
def test_a_wait_ends_with_its_caller_though_a_forked_child_has_the_socket_too(serve, address, ending):
    program = f"""
import asyncio, os, signal, sys, outrider, uvloop

def fork():
    if not os.fork():
        sys.stdin.read()
        os._exit(0)

async def close():
    client = outrider.AsyncClient({address!r})
    waiting = asyncio.create_task(client.board.lock("k", wait=60).__aenter__())
    while not (await client.board.locks())[0].waiters:
        pass
    fork()
    await client.close()
    await asyncio.gather(waiting, return_exceptions=True)

def interrupt():
    client = outrider.Client({address!r})
    client.board.get("k")
    fork()
    signal.signal(signal.SIGALRM, lambda *_: sys.exit())
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    client.board.lock("k", wait=60).__enter__()

{ending}
"""
    serve(listen=address)
    with (
        Client(address) as client,
        client.board.lock("k"),
        subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as caller,
    ):
        assert caller.wait(30) == 0
        eventually(lambda: not client.board.locks()[0].waiters, within=5)


def test_a_sidecar_that_is_frozen_or_gone_is_unavailable_at_the_deadline(serve, address):
    sidecar = serve(listen=address)
    with Client(address, timeout=0.3) as client:
        sidecar.process.send_signal(signal.SIGSTOP)
        with pytest.raises(Unavailable):
            client.board.get("k")
        sidecar.stop(signal.SIGKILL)
        with pytest.raises(Unavailable, match="Start one with `outrider serve`"):
            client.board.get("k")


def test_a_caller_that_never_reads_its_replies_is_made_to_wait(serve, address):
    sidecar = serve(listen=address)
    frame = _local.request_frame
    with Client(address) as client, socket.socket(socket.AF_UNIX) as deaf:
        client.board.put("k", bytes(MIB))
        before = memory_mib(sidecar)
        deaf.connect(address.removeprefix("local:"))
        deaf.sendall(
            b"".join(
                frame(n, METHODS["get"].path, "", "", GetRequest(key="k").SerializeToString()) for n in range(2_000)
            )
        )
        eventually(lambda: deaf.recv(1, socket.MSG_PEEK))
        for _ in range(20):
            assert client.board.get("absent") is None
        assert memory_mib(sidecar) - before < 200
