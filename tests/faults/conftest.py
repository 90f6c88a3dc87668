import tempfile
from pathlib import Path

import pytest

from tests.history.sidecars import PatchedSidecar


@pytest.fixture
def start():
    """start(*patches, config="") gives a running sidecar on SQLite. Its folder has a path short enough for a socket."""
    started = []

    def start(*patches, config=""):
        started.append(PatchedSidecar(Path(folder), config=config, patches=patches))
        return started[-1].start()

    with tempfile.TemporaryDirectory() as folder:
        yield start
        for sidecar in started:
            sidecar.stop()
