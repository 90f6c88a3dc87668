import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


class Environment:
    """A virtual environment, whose commands run outside the checkout."""

    def __init__(self, python, folder):
        self.folder, self.bin = folder, folder / "venv/bin"
        run(python, "-m", "venv", self.bin.parent)

    def run(self, program, *arguments, cwd=None, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return run(self.bin / program, *arguments, cwd=cwd or self.folder, env=inherited | variables)

    def install(self, *arguments, **variables):
        self.run("pip", "install", "--quiet", "--no-compile", *arguments, **variables)

    def versions(self):
        return dict(line.split("==") for line in self.run("pip", "list", "--format", "freeze").lower().splitlines())

    def packages(self):
        """The folders of Outrider's that can be imported."""
        return {path.name for path in self.bin.parent.glob("lib/*/site-packages/outrider*") if not path.suffix}
