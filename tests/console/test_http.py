"""The console's port, without a browser."""

import socket
import ssl

import httpx
import pytest

from outrider_core.engine.operations import OPERATIONS
from tests.console.browser import with_console
from tests.console.contract import METHODS
from tests.server.api.team import secret
from tests.support import run_cli, self_signed

PUT = {"key": "k", "json": "1"}


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False) as client:
        yield client


@pytest.fixture
def post(http, served, space):
    def send(method, fields=(), at=served, **headers):
        return http.post(f"{at.console}/api/{method}", json={"space": space, **dict(fields)}, headers=headers)

    return send


def test_every_operation_is_served(post):
    for operation in OPERATIONS.values():
        reply = post(operation.method.name)
        assert (reply.status_code == 200 and "revision" in reply.json()) or reply.status_code == 400, reply.text


def test_large_numbers_travel_as_text(post):
    post("Put", {"key": "k", "json": '{"id": 9007199254740993}'})

    assert post("Get", {"key": "k"}).json()["entry"]["json"] == '{"id": 9007199254740993}'
    assert "9007199254740993" in post("Put", {**PUT, "if_version": "9007199254740993"}).json()["refusal"]["message"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff", b'{"nope": 1}', b'{"key": 1}', b'{"key": "\\ud800"}', b'{"if_version": -1}',
     b'{"if_version": 1e99}', b'{"serial": 3}', b'{"fences": [[]]}', b'{"data": 5}', b"{}", b'{"a":' * 50_000],
    ids=lambda body: ascii(body[:24]),
)  # fmt: skip
def test_a_bad_body_is_the_callers_mistake(http, served, body):
    reply = http.post(f"{served.console}/api/Put", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, reply.headers["Content-Type"]) == (400, "text/plain; charset=utf-8")


def test_a_malformed_request_is_refused_and_not_quoted_in_the_log(tmp_path):
    with (tmp_path / "log").open("wb") as log, with_console(log=log) as process:
        address = httpx.URL(process.console)
        with socket.create_connection((address.host, address.port)) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nAuthorization: Bearer hush\x01\r\n\r\n")
            assert b" 400 " in connection.recv(100)
    assert "hush" not in (tmp_path / "log").read_text()


def test_a_call_cannot_wait(post):
    assert "cannot wait" in post("Watch", {"wait_seconds": 30}).text


@pytest.mark.parametrize(
    "path", ["/api/Nope", "/_bridge.py", "/..%2f_bridge.py", "/lib/", "/lib/%2e%2e/%2e%2e/_guard.py"]
)
def test_only_the_consoles_own_files_are_served(http, served, path):
    assert http.get(served.console + path).status_code == 404


def test_every_reply_forbids_framing_and_foreign_code(http, served, post):
    for reply in (http.get(served.console), http.get(f"{served.console}/nope"), post("Get"), post("Get", Host="x")):
        assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(
            reply.headers["Content-Security-Policy"].split("; ")
        )
        assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "elsewhere.example"}, 421),
        ({"Host": "127.0.0.1.elsewhere.example:80", "Origin": "http://127.0.0.1.elsewhere.example:80"}, 421),
        ({"Host": "localhost:80@elsewhere.example"}, 421),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
    ids=str,
)
def test_a_request_that_another_site_could_have_made_does_nothing(post, sidecar, headers, status):
    assert post("Put", PUT, **headers).status_code == status
    assert sidecar.board.get("k") is None


@pytest.mark.parametrize("host", ["localhost:8080", "[::1]:8080", "127.0.0.1"])
def test_it_can_be_reached_through_a_tunnel(post, host):
    assert post("Put", PUT, Host=host, Origin=f"http://{host}").json()["version"] != "0"


def test_the_public_url_adds_one_name_and_one_origin(post):
    with with_console("--console-url", "https://Ops.example/outrider/") as proxied:
        assert post("Get", {"key": "k"}, proxied, Host="ops.example", Origin="https://ops.example").is_success
        assert post("Get", {"key": "k"}, proxied, Origin="https://ops.example").is_success
        assert post("Get", {"key": "k"}, proxied, Origin="https://ops.example:8443").status_code == 403
        assert post("Get", {"key": "k"}, proxied, Host="other.example").status_code == 421


def test_with_tokens_every_call_needs_one_and_gets_only_its_role(http, post, guarded):
    for method in ("session", *(method.name for method in METHODS)):
        assert post(method, at=guarded).status_code == 401
        assert post(method, at=guarded, Authorization=f"Bearer {secret('stranger')}").status_code == 401
    coder = {"at": guarded, "Authorization": f"Bearer {secret('coder')}"}

    assert post("ListTasks", {"space": "team-1"}, **coder).is_success
    assert post("ListTasks", {"space": "default"}, **coder).status_code == 403
    assert post("Resolve", {"space": "team-1", "task": "t"}, **coder).status_code == 403
    assert post("GetUsage", **coder).status_code == 403
    assert post("session", **coder).json()["token"] == {
        "name": "coder",
        "role": "agent",
        "spaces": ["team-*"],
        "agents": ["coder"],
    }


def test_it_has_the_sidecars_tls_and_asks_for_the_same_client_certificate(tmp_path):
    cert, key = self_signed(tmp_path, "sidecar")
    trust = ssl.create_default_context(cafile=cert)
    with with_console("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert) as process:
        secure = process.console.replace("http:", "https:")
        for url in (process.console, secure):
            with pytest.raises(httpx.TransportError):
                httpx.get(url, verify=trust, trust_env=False)
        trust.load_cert_chain(cert, key)
        reply = httpx.post(f"{secure}/api/Put", json=PUT, headers={"Origin": secure}, verify=trust, trust_env=False)
    assert reply.json()["version"] != "0"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--console 0.0.0.0:0", "--console 0.0.0.0:0 can be reached from other hosts"),
        ("--console 127.0.0.1:{taken}", "cannot serve the console on 127.0.0.1:"),
        ("--console 127.0.0.1:0 --console-url ops.example", "--console-url takes an address such as"),
    ],
)
def test_a_bad_address_stops_the_sidecar_with_its_cause(flags, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = flags.format(taken=taken.getsockname()[1]).split()
        result = run_cli("serve", "--store", "memory", "--listen", "127.0.0.1:0", *flags)
    assert result.returncode == 1
    assert cause in result.stderr
