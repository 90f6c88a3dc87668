"""Runs an image under buildah, which needs no engine. Such a container shares the host's network."""

import json
import os
import signal
import subprocess
from pathlib import Path


def buildah(*arguments):
    return subprocess.run(["buildah", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


class Container:
    def __init__(self, image):
        self.config = json.loads(buildah("inspect", "--type", "image", image))["Docker"]["config"]
        self._name = buildah("from", "--pull-never", image)
        # Given a mount for a volume that the image declares, buildah may use an empty one of its own instead.
        buildah("config", *(f"--volume={target}-" for target in self.config["Volumes"]), self._name)
        self._runner = None
        self.volumes, self.variables = {}, {}

    def _command(self, arguments):
        volumes = [f"--volume={source}:{target}" for target, source in self.volumes.items()]
        variables = [f"--env={name}={value}" for name, value in self.variables.items()]
        return ["buildah", "run", *volumes, *variables, self._name, "--", *arguments]

    def run(self, *arguments):
        """With no arguments, runs what the image does by default."""
        command = self._command(arguments or self.config["Entrypoint"] + self.config["Cmd"])
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100)

    def start(self):
        """Returns once the sidecar listens."""
        command = self._command(self.config["Entrypoint"] + self.config["Cmd"])
        self._runner = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        assert b"listening" in self._runner.stdout.readline()

    def stop(self):
        """Returns the exit status. buildah passes any signal on as SIGKILL, so this goes to the sidecar itself."""
        process = Path("/proc", str(self._runner.pid))
        while (process / "comm").read_text() != "outrider\n":
            (child,) = "".join(path.read_text() for path in process.glob("task/*/children")).split()
            process = process.with_name(child)
        os.kill(int(process.name), signal.Signals[self.config["StopSignal"]])
        return self._runner.wait(timeout=10)  # what Docker allows before it kills

    def is_healthy(self):
        kind, *check = self.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        return self.run(*check).returncode == 0

    def remove(self):
        if self._runner:
            self._runner.terminate()
            self._runner.communicate(timeout=30)
        buildah("rm", self._name)
