"""A sidecar as a child process, for the demo, the examples, the tests and the benchmarks."""

import signal
import subprocess
import sys
from pathlib import Path
from typing import IO, Self

from outrider_server.errors import StartupError


class SidecarProcess:
    """Listens on a free port, and on the same one after a restart."""

    def __init__(
        self,
        store: str | Path = "memory",
        config: str | Path | None = None,
        listen: str = "127.0.0.1:0",
        log: IO[bytes] | None = None,
    ) -> None:
        self.address = listen
        self._arguments = ["--store", str(store), *(["--config", str(config)] if config else [])]
        self._log = log
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "outrider_server", "serve", "--listen", self.address, *self._arguments]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._log, text=True)
        assert self.process.stdout
        with self.process.stdout as output:
            announcement = output.readline()
        if not announcement:
            raise StartupError(f"the sidecar exited with status {self.process.wait()}")
        self.address = announcement.partition(" listening on ")[2].strip()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.process.wait()

    def restart(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.stop(how)
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
