"""Sidecars that a test has patched, so that the product needs no switches for faults."""

import multiprocessing
import os
import signal
import sys

import uvloop

from outrider_server import app
from outrider_server.errors import StartupError, StoreError

# Forked from a process that has done the imports and nothing else, a sidecar restarts in a fraction of the time.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["uvloop", "outrider_server.app", *{"pytest"} & sys.modules.keys()])


class Refusal(Exception):
    """The sidecar would not start, for this reason."""


class PatchedSidecar:
    """Listens on a Unix socket in `folder`. Each of `patches` is called in its process before it starts."""

    def __init__(self, folder, name="sidecar", store=None, config="", patches=(), scheme="unix"):
        self.socket = folder / f"{name}.sock"
        self.address = f"{scheme}:{self.socket}"
        self.store = store or folder / "outrider.db"
        self.patches = patches
        self.process = self.advertise = None
        self._config = folder / f"{name}.yaml"
        self._config.write_text(config, encoding="utf-8")

    def start(self):
        options = app.Options([self.address], str(self.store), self._config, advertise=self.advertise)
        news, child_end = _PROCESSES.Pipe(duplex=False)
        with news:
            with child_end:
                process = _PROCESSES.Process(target=_serve, args=(options, self.patches, child_end), daemon=True)
                process.start()
            self.process = process
            if cause := news.recv():
                process.join()
                raise Refusal(cause)
        return self

    def send(self, number):
        os.kill(self.process.pid, number)

    def stop(self, how=signal.SIGKILL):
        if self.process and self.process.is_alive():
            self.send(how)
            self.process.join()

    def restart(self):
        self.stop()
        self.start()


def _serve(options, patches, news):
    for patch in patches:
        patch()
    try:
        uvloop.run(app.serve(options, lambda _: news.send("")))
    except (StartupError, StoreError) as error:
        news.send(str(error))
