"""Real sidecars for tests: one on SQLite shared by each test process, and a way to start more."""

import signal
import uuid

import pytest

from outrider import AsyncClient, Client
from outrider_server.process import SidecarProcess
from tests.hooks import hook  # noqa: F401 (a fixture)
from tests.postgres import Postgres, require_postgres


@pytest.fixture(scope="session")
def shared_sidecar(tmp_path_factory):
    with SidecarProcess(tmp_path_factory.mktemp("shared") / "outrider.db") as process:
        yield process


@pytest.fixture(scope="session")
def postgres():
    require_postgres()
    with Postgres("fsync=off") as server:  # no test cuts the power
        yield server


@pytest.fixture
def database(postgres):
    """The URL of an empty one."""
    return postgres.new_database()


@pytest.fixture
def space():
    """A space of the test's own, so that tests can share a sidecar."""
    return uuid.uuid4().hex


@pytest.fixture
def sidecar(shared_sidecar, space):
    with Client(shared_sidecar.address, space) as client:
        yield client


@pytest.fixture
async def async_sidecar(shared_sidecar, space):
    async with AsyncClient(shared_sidecar.address, space) as client:
        yield client


@pytest.fixture
def serve(tmp_path):
    """serve(config_text) starts a sidecar on tmp_path/outrider.db, with its config at tmp_path/outrider.yaml."""
    started = []

    def start(config="", **options):
        path = tmp_path / "outrider.yaml"
        path.write_text(config, encoding="utf-8")
        started.append(SidecarProcess(**{"store": tmp_path / "outrider.db", "config": path, **options}))
        return started[-1]

    yield start
    for process in started:
        process.stop(signal.SIGKILL)


@pytest.fixture
def connect(serve):
    """connect(config_text) gives a client of a new sidecar; its `process` is that sidecar."""
    clients = []

    def start(config="", **options):
        process = serve(config, **options)
        clients.append(client := Client(process.address))
        client.process = process
        return client

    yield start
    for client in clients:
        client.close()
