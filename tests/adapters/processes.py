"""A sidecar from .venv, for environments that have only the client."""

import signal
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
OUTRIDER = [ROOT / ".venv/bin/python", "-m", "outrider_server"]

# No framework may call home, and no client may fall back on a real provider.
OFFLINE = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


class Sidecar:
    def __init__(self, store="memory", *flags):
        self.address = "127.0.0.1:0"
        self._flags = ["--store", store, *flags]
        self.start()

    def start(self):
        command = [*OUTRIDER, "serve", "--listen", self.address, *self._flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        with self.process.stdout as output:
            self.address = output.readline().partition(" listening on ")[2].strip()
        assert self.address, "the sidecar did not start"

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def cli(self, *arguments):
        command = [*OUTRIDER, *arguments, "--address", self.address]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
