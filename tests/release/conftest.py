"""The last release's clients, examples and tests, taken from git and installed apart from today's code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASE = "4d437e9d223068794bc8bc7bcb240072478a201b"
# The released sidecar is left out, so that nothing can run it by mistake.
PATHS = (
    *("README.md", "pyproject.toml", "clients", "examples"),
    *("tests/client", "tests/examples", "tests/conftest.py", "tests/postgres.py", "tests/support.py"),
)
# Versions were promised only to rise, with gaps. They now start from the clock, so that a rewound store repeats none,
# and the two released tests that expect them to start at 1 are held to the promise instead.
EXACT_VERSIONS = {
    "tests/client/test_board.py": (
        '[entry.version for entry in client.board.history("b")] == [4, 3, 2]',
        '[entry.version - client.board.get("a").version for entry in client.board.history("b")] == [3, 2, 1]',
    ),
    "clients/typescript/test/access.test.ts": ('put("key", 1)).version, 1)', 'put("key", 1)).version > 0, true)'),
}


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True)


def archive(scratch):
    """A shallow clone lacks the commit. It is then fetched into `scratch`, which leaves the checkout as it is."""
    found = git(ROOT, "archive", RELEASE, *PATHS)
    if found.returncode and (origin := git(ROOT, "remote", "get-url", "origin").stdout.strip()):
        git(scratch, "init", "--bare")
        git(scratch, "fetch", "--depth=1", origin, RELEASE)
        found = git(scratch, "archive", RELEASE, *PATHS)
    if found.returncode:
        pytest.fail(
            f"The release's commit, {RELEASE}, is neither in this checkout nor to be had from a remote `origin`. "
            "Run this in a clone with its history, or after `git fetch --unshallow`.",
            pytrace=False,
        )
    return found.stdout


class Release:
    def __init__(self, folder):
        self.folder = folder
        self.python = folder / ".venv/bin/python"

    def run(self, *command, folder=".", **variables):
        """The output of a command that must succeed. It sees none of the caller's sidecars or import paths."""
        hidden = ("OUTRIDER_", "PYTHONPATH", "PYTEST_")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
        environment = {**inherited, "TODAYS_PYTHON": sys.executable, **variables}
        result = subprocess.run(command, cwd=self.folder / folder, env=environment, capture_output=True, text=True)
        if result.returncode:
            pytest.fail(f"{' '.join(map(str, command))}\n{result.stdout}{result.stderr}", pytrace=False)
        return result.stdout


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    old = Release(tmp_path_factory.mktemp("release"))
    subprocess.run(["tar", "-x", "-C", old.folder], input=archive(tmp_path_factory.mktemp("fetched")), check=True)
    for name, (exact, promised) in EXACT_VERSIONS.items():
        file = old.folder / name
        file.write_text(file.read_text(encoding="utf-8").replace(exact, promised), encoding="utf-8")
    uv = ROOT / ".venv-uv/bin/uv"
    old.run(uv, "venv", "--python", sys.executable, ".venv")
    old.run(uv, "pip", "install", "--python", ".venv", "./clients/python", "pytest", "pytest-asyncio", "pytest-timeout")

    # The examples start a sidecar with `outrider_server.process`. They get today's, which needs no client.
    (packages,) = old.folder.glob(".venv/lib/*/site-packages")
    shutil.copytree(Path(__file__).parent / "stand_ins", packages, dirs_exist_ok=True)
    for name in ("process.py", "errors.py"):
        shutil.copy(ROOT / "server/outrider_server" / name, packages / "outrider_server")
    return old


@pytest.fixture(scope="session")
def typescript(release):
    """The released TypeScript client's folder, installed and built."""
    release.run("npm", "ci", "--prefer-offline", "--no-audit", "--no-fund", folder="clients/typescript")
    return release.folder / "clients/typescript"
