"""The built image, named by TEST_IMAGE and TEST_SEMANTIC_IMAGE. `.ci/steps/image.sh` builds both and runs this."""

import hashlib
import os
import secrets
import socket
import stat
import subprocess

import httpx
import pytest

from outrider import AccessDenied, Client
from tests.adapters.provider import Provider
from tests.deploy.containers import Container
from tests.server.proxy.callers import Caller
from tests.support import run_cli

pytestmark = [pytest.mark.integration, pytest.mark.timeout(300)]

USER = 7411
SECRET = secrets.token_hex(32)
WITH_TOKENS = {"OUTRIDER_TOKENS": "/etc/outrider/tokens.yaml", "OUTRIDER_LOG_FORMAT": "json"}
MODEL = "Xenova/all-MiniLM-L6-v2"


def container_of(variable, folder):
    if not (image := os.environ.get(variable)):
        pytest.skip(f"{variable} names no image")
    container = Container(image)
    for target in container.config["Volumes"]:
        container.volumes[target] = source = folder / target.strip("/").replace("/", "-")
        source.mkdir(exist_ok=True)
        os.chown(source, USER, USER)  # as an engine does for a new volume
    return container


@pytest.fixture
def new_container(tmp_path):
    """Containers of one test share their volumes, and their /etc/outrider is tmp_path/etc."""
    made = []
    (tmp_path / "etc").mkdir()
    digest = hashlib.sha256(SECRET.encode()).hexdigest()
    (tmp_path / "etc/tokens.yaml").write_text(
        f'tokens:\n  - {{name: app, sha256: "{digest}", role: supervisor, spaces: ["*"]}}\n'
    )

    def make(image="TEST_IMAGE", **variables):
        made.append(container := container_of(image, tmp_path))
        container.volumes["/etc/outrider"] = tmp_path / "etc"
        container.variables |= variables
        return container

    yield make
    for container in made:
        container.remove()


def publish(container, host="127.0.0.1"):
    """Moves the image's port to a free one, since the network is the host's, and returns its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    listen = dict(item.split("=", 1) for item in container.config["Env"])["OUTRIDER_LISTEN"]
    container.variables["OUTRIDER_LISTEN"] = listen.replace("0.0.0.0:7411", f"{host}:{port}")
    return f"127.0.0.1:{port}"


def test_the_image_runs_as_a_user_with_no_compiler_and_nothing_of_the_build(new_container):
    script = """
        id -u
        for tool in cc gcc clang; do command -v $tool; done
        ls -d /source /wheels /builder /run/secrets/* 2>/dev/null
        find /opt/outrider -writable ! -type l
        stat -c '%u %a' /data /run/outrider
    """
    container = new_container()
    container.volumes.clear()
    assert container.run("sh", "-c", script).stdout.splitlines() == [str(USER), f"{USER} 770", f"{USER} 770"]


def test_with_no_settings_it_refuses_the_network_and_says_what_to_set(new_container):
    result = new_container().run()
    assert result.returncode == 1
    assert "--tokens" in result.stderr
    assert "--allow-unauthenticated-network" in result.stderr


def test_a_new_container_on_the_same_volume_finds_the_data(new_container):
    first = new_container(**WITH_TOKENS)
    address = publish(first, "0.0.0.0")
    first.start()
    assert first.is_healthy()
    with Client(address) as stranger, pytest.raises(AccessDenied):
        stranger.board.get("draft")
    with Client(address, token=SECRET) as sidecar:
        version = sidecar.board.put("draft", {"text": "v1"}).version
        sidecar.open_task("fix-login").agent("coder").reserve(tokens=800).settle(tokens=640)
    assert "fix-login" in first.run("env", f"OUTRIDER_TOKEN={SECRET}", "outrider", "tasks").stdout
    assert first.stop() == 0
    assert not first.is_healthy()
    assert {path.name for path in first.volumes["/data"].glob("*.db")} == {"outrider.db"}
    assert not any(first.volumes["/data"].glob("*-wal"))  # the store was closed

    second = new_container(**WITH_TOKENS)
    publish(second)
    second.start()
    shared = second.volumes["/run/outrider"] / "outrider.sock"
    assert (stat.S_IMODE(shared.stat().st_mode), shared.stat().st_gid) == (0o660, USER)
    with Client(f"unix:{shared}", token=SECRET) as sidecar:
        entry = sidecar.board.get("draft")
        assert (entry.value, entry.version) == ({"text": "v1"}, version)
        assert sidecar.task("fix-login").status().tokens_spent == 640


def test_the_console_is_served_and_asks_for_a_token(new_container):
    container = new_container(**WITH_TOKENS)
    container.variables["OUTRIDER_CONSOLE"] = console = publish(container)
    publish(container)
    container.start()
    with httpx.Client(base_url=f"http://{console}", trust_env=False) as http:
        assert "Blackboard Lab" in http.get("/views/lab.js").text
        assert http.post("/api/ListTasks", json={}).status_code == 401
        assert http.post("/api/ListTasks", json={}, headers={"Authorization": f"Bearer {SECRET}"}).is_success
    assert container.stop() == 0


def test_the_proxy_is_served_with_a_key_that_the_container_holds(new_container):
    with Provider() as provider:
        held = {"OUTRIDER_UPSTREAM": f"openai={provider.url}/v1", "OUTRIDER_OPENAI_API_KEY": "held"}
        container = new_container(**WITH_TOKENS, **held)
        container.variables["OUTRIDER_PROXY"] = proxy = publish(container)
        address = publish(container)
        container.start()
        assert Caller(f"http://{proxy}/t/job", headers={"Authorization": f"Bearer {SECRET}"}).post().is_success
        provider.shutdown()
    assert provider.requests[0].headers["authorization"] == "Bearer held"
    assert Client(address, token=SECRET).task("job").status().tokens_spent == provider.billed
    assert container.stop() == 0


def test_the_health_check_works_under_mutual_tls(new_container, tmp_path):
    cert, key = tmp_path / "etc/cert.pem", tmp_path / "etc/key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=outrider -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    os.chown(key, USER, USER)
    container = new_container(
        OUTRIDER_TLS_CERT="/etc/outrider/cert.pem",
        OUTRIDER_TLS_KEY="/etc/outrider/key.pem",
        OUTRIDER_TLS_CLIENT_CA="/etc/outrider/cert.pem",
    )
    address = publish(container, "0.0.0.0")
    container.start()
    assert container.is_healthy()
    with Client(address, tls_ca=cert, client_cert=cert, client_key=key) as sidecar:
        assert sidecar.board.get("draft") is None
    tls = {"OUTRIDER_TLS_CA": "cert.pem", "OUTRIDER_CLIENT_CERT": "cert.pem", "OUTRIDER_CLIENT_KEY": "key.pem"}
    assert run_cli("health", "--address", address, cwd=cert.parent, env=os.environ | tls).stdout == "serving\n"
    assert container.stop() == 0


def test_the_sentence_model_loads_from_the_image_with_downloads_off(new_container, tmp_path, capfd):
    (tmp_path / "etc/outrider.yaml").write_text(f"embedder: {{model: {MODEL}, timeout: 30s}}")
    container = new_container("TEST_SEMANTIC_IMAGE", OUTRIDER_CONFIG="/etc/outrider/outrider.yaml")
    assert "HF_HUB_OFFLINE=1" in container.config["Env"]
    address = publish(container)
    container.start()
    with Client(address) as sidecar:
        assert sidecar.open_task().agent("coder").send("qa", "Please review the draft.").allowed
    assert container.stop() == 0
    log = capfd.readouterr().err
    assert f"loaded the sentence model {MODEL}" in log
    assert "without the sentence model" not in log
