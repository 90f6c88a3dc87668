import shutil

import pytest

from outrider import AccessDenied, AsyncClient, Client, InvalidCall, Unavailable
from outrider_server.api.auth import Gate
from outrider_server.errors import StartupError
from outrider_server.frontends import listeners, tls
from outrider_server.process import SidecarProcess
from tests.support import self_signed

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder of self-signed certificates, each its own authority."""
    folder = tmp_path_factory.mktemp("pem")
    for name in ("server", "client", "stranger"):
        self_signed(folder, name)
    return folder


@pytest.fixture(scope="module")
def address(pem):
    flags = ["--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key", "--tls-client-ca", pem / "client.pem"]
    with SidecarProcess(flags=flags) as process:
        yield process.address


def identity(pem, name):
    return {"client_cert": pem / f"{name}.pem", "client_key": pem / f"{name}.key"}


async def test_both_clients_connect_by_options_or_by_variables(address, pem, monkeypatch):
    options = {"tls_ca": pem / "server.pem", **identity(pem, "client")}
    with Client(address, **options) as sidecar:
        sidecar.board.put("k", 1)
    for name, path in options.items():
        monkeypatch.setenv(f"OUTRIDER_{name.upper()}", str(path))
    async with AsyncClient(address) as sidecar:
        assert (await sidecar.board.get("k")).value == 1


def test_a_client_without_a_trusted_certificate_gets_no_answer(address, pem):
    trusting = {"tls_ca": pem / "server.pem"}
    for options in ({}, trusting, trusting | identity(pem, "stranger")):
        with Client(address, timeout=0.4, **options) as sidecar, pytest.raises(Unavailable):
            sidecar.board.get("k")


async def test_a_sidecar_with_the_wrong_certificate_is_reported_at_once(address, pem):
    for where, authority in ((address, "stranger"), (address.replace("127.0.0.1", "localhost"), "server")):
        options = {"tls_ca": pem / f"{authority}.pem", "timeout": 10, **identity(pem, "client")}
        with Client(where, **options) as sidecar, pytest.raises(AccessDenied, match="not trusted"):
            sidecar.board.get("k")
        async with AsyncClient(where, **options) as sidecar:
            with pytest.raises(AccessDenied, match="not trusted"):
                await sidecar.board.get("k")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (("server.pem", None, None), "needs both"),
        ((None, None, "client.pem"), "needs both"),
        (("absent", "server.key", None), "cannot read --tls-cert .*No such file"),
        (("server.key", "server.key", None), "--tls-cert .* holds no PEM certificate"),
        (("server.pem", "server.pem", None), "--tls-key .* holds no usable PEM key"),
        (("server.pem", "client.key", None), "is not the key of the certificate"),
        (("server.pem", "server.key", "client.key"), "--tls-client-ca .* holds no PEM certificate"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(pem, files, cause):
    with pytest.raises(StartupError, match=cause):
        tls.load(*(name and pem / name for name in files))


def test_a_clients_bad_file_is_named_with_its_cause(pem):
    with pytest.raises(InvalidCall, match="holds no PEM certificate"):
        Client(tls_ca=pem / "server.key")
    with pytest.raises(InvalidCall, match="go together"):
        Client(client_cert=pem / "client.pem")


def test_the_network_needs_tokens_or_mutual_tls(pem, caplog):
    def check(**protection):  # binds nothing
        return listeners.host_and_port("--metrics", "0.0.0.0:1", listeners.Exposure(**protection))

    files = pem / "server.pem", pem / "server.key"
    with pytest.raises(StartupError, match="--allow-unauthenticated-network"):
        check(tls=tls.load(*files, None))
    check(tls=tls.load(*files, pem / "client.pem"))
    check(tls=tls.load(*files, None), gate=Gate({}))
    assert not caplog.text
    check(gate=Gate({}))
    assert "unencrypted" in caplog.text
