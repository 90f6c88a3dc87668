"""Each framework's tests run in an environment of its own, from `.ci/steps/adapters.sh`."""

import os
import uuid
from importlib.util import find_spec

import pytest

from outrider import Client
from tests.adapters.processes import OFFLINE, Sidecar
from tests.adapters.provider import Provider

pytest.register_assert_rewrite("tests.adapters.billing", "tests.adapters.contract", "tests.adapters.manual")
os.environ.update(OFFLINE)

NEEDS = {
    "test_anthropic.py": "anthropic",
    "test_autogen.py": "autogen_agentchat",
    "test_crewai.py": "crewai",
    "test_langchain.py": "langchain",
    "test_langchain_store.py": "langchain",
    "test_local_model.py": "transformers",
    "test_openai.py": "openai",
    "test_openai_agents.py": "agents",
}
# A file that is named on the command line is collected all the same, and fails without its framework.
collect_ignore = [name for name, module in NEEDS.items() if not find_spec(module)]


@pytest.fixture(scope="session")
def process(tmp_path_factory):
    from tests.adapters.billing import PRICES  # after its assertions are registered

    config = tmp_path_factory.mktemp("adapters") / "outrider.yaml"
    config.write_text("profiles: {observed: {mode: shadow}}" + PRICES)
    yield (sidecar := Sidecar("memory", "--config", config))
    sidecar.kill()


@pytest.fixture
def start(tmp_path):
    """start(config_text, *flags) gives a sidecar of the test's own, on disk."""
    started = []

    def one(config="", *flags):
        (tmp_path / "outrider.yaml").write_text(config)
        started.append(Sidecar(tmp_path / "outrider.db", "--config", tmp_path / "outrider.yaml", *flags))
        return started[-1]

    yield one
    for sidecar in started:
        sidecar.kill()


@pytest.fixture(scope="session")
def dead_address():
    (sidecar := Sidecar()).kill()
    return sidecar.address


@pytest.fixture
def sidecar(process):
    with Client(process.address, uuid.uuid4().hex) as client:
        yield client


@pytest.fixture
def task(sidecar):
    return sidecar.open_task()


@pytest.fixture(scope="session")
def server():
    """One for all tests, as frameworks cache their HTTP clients."""
    with Provider() as provider, pytest.MonkeyPatch.context() as patch:
        for name, value in {"OPENAI": f"{provider.url}/v1", "ANTHROPIC": provider.url}.items():
            patch.setenv(f"{name}_BASE_URL", value)
            patch.setenv(f"{name}_API_KEY", "none")
        yield provider
        provider.shutdown()


@pytest.fixture(autouse=True)
def provider(server):
    server.reset()
    return server
