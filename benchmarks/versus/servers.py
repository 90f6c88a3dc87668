"""Real peers on loopback, each writing every change to disk before it answers."""

import contextlib
import shutil
import socket
import subprocess
import sys
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def _running(command, port):
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 30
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


def valkey(folder):
    port = free_port()
    durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    return _running([valkey_program(), "--bind", "127.0.0.1", "--port", port, "--dir", folder, *durable], port)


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
