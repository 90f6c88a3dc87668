import pytest

from outrider import Client
from outrider_server.process import SidecarProcess
from tests.server.api.team import CONFIG, TOKENS, secret


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    (folder / "tokens.yaml").write_text(TOKENS)
    (folder / "outrider.yaml").write_text(CONFIG)
    flags, env = ["--tokens", folder / "tokens.yaml"], {"BOSS_TOKEN": secret("boss")}
    with SidecarProcess(config=folder / "outrider.yaml", flags=flags, env=env) as process:
        yield process


@pytest.fixture
def space(space):
    return f"team-{space}"


@pytest.fixture
def holder_of(guarded, space):
    """holder_of("coder") is a client with that token."""
    clients = []

    def connect(name):
        clients.append(Client(guarded.address, space, token=secret(name)))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()
