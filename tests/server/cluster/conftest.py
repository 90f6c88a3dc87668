import signal

import pytest

from outrider import Client
from outrider_server.process import SidecarProcess


@pytest.fixture
def join(database, tmp_path):
    """join() starts one more sidecar on the test's database. Its `client` is for the default space."""
    started = []

    def start(config="", **options):
        (path := tmp_path / f"outrider{len(started)}.yaml").write_text(config)
        started.append(process := SidecarProcess(database, path, **options))
        process.client = Client(process.address)
        return process

    yield start
    for process in started:
        process.client.close()
        process.stop(signal.SIGKILL)
