import shutil
import socket
import subprocess
import sys
import textwrap
import time

import pytest

PLENTY = {"max_tokens": 10**9, "max_turns": 10**6}


def eventually(probe, within=20.0):
    """What `probe` returns, once that is true."""
    deadline = time.monotonic() + within
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still {found!r} after {within} s"
        time.sleep(0.02)
    return found


def start_agent(source, *arguments):
    """Runs a program in a process of its own, and returns that process once it has printed a line."""
    command = [sys.executable, "-u", "-c", textwrap.dedent(source), *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline(), "the agent exited before it was ready"
    return process


def kill(process):
    process.kill()
    process.communicate()


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "outrider_server", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def self_signed(folder, name):
    """The paths of a new certificate for 127.0.0.1, which is its own authority, and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    command = (
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
        f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
