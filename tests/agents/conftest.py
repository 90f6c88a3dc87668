"""`.ci/steps/agents.sh` installs the programs, and runs these tests where only loopback can be reached."""

import os
import socket
import subprocess
import sys

import pytest

from outrider import Client
from outrider_server.process import SidecarProcess
from tests.adapters.provider import Provider
from tests.agents.programs import INSTALLED, QUIET


@pytest.fixture(scope="session", autouse=True)
def _isolation():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these with .ci/steps/agents.sh"
    assert (INSTALLED / "installed").exists(), "run `make agent-programs`"


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
        provider.shutdown()


@pytest.fixture(scope="session")
def process(tmp_path_factory):
    with SidecarProcess(tmp_path_factory.mktemp("agents") / "outrider.db") as process:
        yield process


@pytest.fixture
def sidecar(process, space):
    with Client(process.address, space) as client:
        yield client


@pytest.fixture
def checkout(tmp_path):
    (folder := tmp_path / "checkout").mkdir()
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def variables(provider, process, space, home):
    """An empty environment, but for these."""
    return {
        "PATH": f"{INSTALLED / 'node_modules/.bin'}:{os.environ['PATH']}",
        "HOME": str(home),
        "OPENAI_BASE_URL": f"{provider.url}/v1",
        "ANTHROPIC_BASE_URL": provider.url,
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "CODEX_API_KEY"), "dummy"),
        "OUTRIDER_ADDRESS": process.address,
        "OUTRIDER_SPACE": space,
        **QUIET,
    }


@pytest.fixture
def run(variables, checkout):
    def one(command, *flags):
        words = [sys.executable, "-m", "outrider_server", "run", *flags, "--", *map(str, command)]
        result = subprocess.run(
            words, env=variables, cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100
        )
        print(result.stdout[-3_000:], result.stderr[-3_000:])
        return result

    return one
