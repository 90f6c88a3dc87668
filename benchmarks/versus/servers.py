"""Real peers on loopback, each writing every change to disk before it answers."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import free_port

GATEWAYS = Path(__file__).parents[2] / ".gateways"
LITELLM_KEY = "sk-for-the-benchmark-0123456789"


@contextlib.contextmanager
def _running(command, port, **options):
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        deadline = time.monotonic() + 120
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start")
            time.sleep(0.05)
        yield port
    finally:
        process.terminate()
        process.wait()


def valkey_program():
    return shutil.which("valkey-server") or shutil.which("redis-server")


@contextlib.contextmanager
def valkey(folder):
    """Gives its port, and the path of its Unix socket."""
    durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    with tempfile.TemporaryDirectory() as short:
        port, path = free_port(), f"{short}/valkey"
        places = ["--bind", "127.0.0.1", "--port", port, "--unixsocket", path, "--dir", folder]
        with _running([valkey_program(), *places, *durable], port):
            yield port, path


@contextlib.contextmanager
def busy_core():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def etcd(folder):
    port = free_port()
    clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    addresses = [
        *("--listen-client-urls", clients, "--advertise-client-urls", clients),
        *("--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", f"default={peers}"),
    ]
    return _running(["etcd", "--data-dir", folder / "etcd", *addresses], port)


def empty_grpc():
    port = free_port()
    return _running([sys.executable, "-m", "benchmarks.versus.empty_server", port], port)


def upstream():
    port = free_port()
    return _running([sys.executable, "-m", "benchmarks.versus.upstream", port], port)


def litellm(folder, upstream_url):
    """With no database, so it enforces no budget."""
    model = {"model": "openai/gpt-4o", "api_base": upstream_url, "api_key": "dummy"}
    (config := folder / "litellm.yaml").write_text(
        json.dumps({"model_list": [{"model_name": "gpt-4o", "litellm_params": model}]})
    )
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY_DISABLED": "true"}
    env = {"PATH": os.defpath, "HOME": str(folder), "LITELLM_MASTER_KEY": LITELLM_KEY, "LITELLM_RUST": "1", **offline}
    command = [
        GATEWAYS / "litellm/bin/litellm",
        "--config",
        config,
        "--host",
        "127.0.0.1",
        "--port",
        port := free_port(),
    ]
    return _running(command, port, env=env)


def portkey():
    script, port = GATEWAYS / "node_modules/@portkey-ai/gateway/build/start-server.js", free_port()
    return _running([shutil.which("node"), script, f"--port={port}", "--headless"], port, env={})
