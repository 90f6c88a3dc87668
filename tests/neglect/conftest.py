"""Accidents and long neglect, each against a real sidecar."""

import functools
import logging
import tempfile
import time
from pathlib import Path

import pytest

from outrider import Client
from outrider_server.runtime import upkeep
from tests.history.sidecars import PatchedSidecar
from tests.support import run_cli


def _settable_clock_and_quick_upkeep(folder):
    real = time.time
    time.time = lambda: real() + float((folder / "clock").readlink().name)
    upkeep.UPKEEP_SECONDS = upkeep.RETENTION_CHECK_SECONDS = 0.05
    logging.basicConfig(filename=folder / "log", level=logging.INFO)


class Neglected(PatchedSidecar):
    """Its chores run often, and a test can set its wall clock and read its log."""

    def __init__(self, folder, config, patches, store):
        patches = (functools.partial(_settable_clock_and_quick_upkeep, folder), *patches)
        super().__init__(folder, store=store, config=config, patches=patches)
        self.folder = folder
        self.set_clock(0)
        self.client = Client(self.address)

    def set_clock(self, seconds_ahead):
        (link := self.folder / "next clock").symlink_to(str(seconds_ahead))
        link.replace(self.folder / "clock")

    @property
    def log(self):
        return (self.folder / "log").read_text(encoding="utf-8")

    def run(self, *arguments):
        return run_cli(*arguments, "--address", self.address)


@pytest.fixture
def start():
    started = []

    def start(config="", *patches, store=None):
        started.append(Neglected(Path(folder), config, patches, store))
        return started[-1].start()

    with tempfile.TemporaryDirectory() as folder:
        yield start
        for sidecar in started:
            sidecar.client.close()
            sidecar.stop()


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(request):
    return request.getfixturevalue("database") if request.param == "postgres" else None
