"""A sidecar as a child process, for the demo, the examples, the tests and the benchmarks."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from outrider_server.errors import StartupError

# These are meant for the real sidecar of this host.
_NOT_INHERITED = tuple(
    f"OUTRIDER_{name}" for name in ("TOKENS", "TLS_", "METRICS", "CONFIG", "CONSOLE", "ADVERTISE", "PROXY", "UPSTREAM")
)


class SidecarProcess:
    """Listens on a free port, and on the same one after a restart."""

    def __init__(
        self,
        store: str | Path = "memory",
        config: str | Path | None = None,
        listen: str = "127.0.0.1:0",
        log: IO[bytes] | None = None,
        flags: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.address = listen
        self._arguments = ["--store", str(store), *(["--config", str(config)] if config else []), *map(str, flags)]
        self._env = env or {}
        self._log = log
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "outrider_server", "serve", "--listen", self.address, *self._arguments]
        env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.process = subprocess.Popen(
            command, env={**env, **self._env}, stdout=subprocess.PIPE, stderr=self._log, text=True
        )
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
