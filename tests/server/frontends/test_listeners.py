import socket
import stat
import tempfile
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest

from outrider import Client
from outrider_server.errors import StartupError
from outrider_server.filelock import lock_beside
from outrider_server.frontends import listeners
from tests.support import run_cli


@pytest.fixture
def folder():
    """Short enough for a socket's path, which tmp_path may not be."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def refusal_of(address):
    """Checked before any server is touched, so none is given."""
    with ExitStack() as cleanup, pytest.raises(StartupError) as refusal:
        listeners.bind(None, address, listeners.Exposure(), cleanup)
    return str(refusal.value)


def test_a_unix_socket_is_private_unshared_and_reused_after_a_crash(serve, folder):
    process = serve(listen=f"unix:{folder}/s")
    assert stat.S_IMODE((folder / "s").stat().st_mode) == 0o660
    second = run_cli("serve", "--store", "memory", "--listen", process.address)
    assert (second.returncode, second.stderr) == (1, f"{folder}/s is in use by another sidecar\n")
    with Client(process.address) as sidecar:
        written = sidecar.board.put("k", 1)
        process.restart()
        assert sidecar.board.get("k") == written
    assert process.stop() == 0
    assert not (folder / "s").exists()


def test_a_second_sidecar_on_one_port_or_one_store_is_refused(connect, tmp_path):
    first = connect()
    (tmp_path / "alias.db").symlink_to(tmp_path / "outrider.db")
    for store, address in (("memory", first.process.address), (tmp_path / "alias.db", "127.0.0.1:0")):
        second = run_cli("serve", "--store", store, "--listen", address)
        assert second.returncode == 1
        assert "in use" in second.stderr
        assert len(second.stderr.splitlines()) == 1
    first.board.put("still served", True)


def test_neither_another_programs_socket_nor_a_file_is_taken_over(folder):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(f"{folder}/s")
        other.listen()
        assert "in use by another program" in refusal_of(f"unix:{folder}/s")
    (folder / "notes").write_text("precious")
    assert "not a socket" in refusal_of(f"unix:{folder}/notes")


async def test_the_socket_bound_is_the_one_named_whatever_its_characters(folder):
    server, path = grpc.aio.server(), folder / "a?b#%41"
    with ExitStack() as cleanup:
        listeners.bind(server, f"unix:{path}", listeners.Exposure(), cleanup)
        await server.start()
        assert path.is_socket()
        await server.stop(None)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        *((address, "HOST:PORT") for address in ("", "7411", ":7411", "localhost", "127.0.0.1:65536", "localhost:٧")),
        ("::1:7411", "in brackets"),
        ("0.0.0.0:0", "not authenticated"),
        ("unix:" + "x" * 200, "at most 103"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(address, cause):
    assert cause in refusal_of(address)


def test_a_path_that_cannot_be_locked_is_refused_with_its_cause(folder):
    with pytest.raises(StartupError, match="is a directory"):
        lock_beside(folder)
    with pytest.raises(StartupError, match="No such file"):
        lock_beside(folder / "missing" / "outrider.db")
