"""Builds from a clone of HEAD, as a user would, so uncommitted changes are not under test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.manual import blocks
from tests.packaging.environments import ROOT, Environment, run


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder)
    return folder


@pytest.fixture(scope="session")
def new_environment(tmp_path_factory):
    """new_environment("3.12") gives an empty virtual environment, or skips if that Python is not installed."""

    def make(version=None):
        return Environment(find_python(version) if version else sys.executable, tmp_path_factory.mktemp("python"))

    return make


@pytest.fixture(scope="session")
def built(new_environment, clone, tmp_path_factory):
    """A copy in which the manual's commands have been run. They make each sdist, and the wheel from that."""
    (block,) = blocks("docs/install.md", "sh")
    source = shutil.copytree(clone, tmp_path_factory.mktemp("built") / "source")
    activate = new_environment().bin / "activate"
    run("bash", "-ec", f'. "$0"; unset PYTHONPATH\n{block.text}', activate, cwd=source)
    return source


@pytest.fixture(scope="session")
def sdist(built):
    return next(built.glob("dist/outrider-*.tar.gz"))


@pytest.fixture(scope="session")
def wheel(built):
    """For the Python that runs the tests."""
    return next(built.glob("dist/outrider-*.whl"))


@pytest.fixture(scope="session")
def client_wheel(built):
    return next(built.glob("clients/python/dist/*.whl"))


def find_python(version):
    candidates = [shutil.which(f"python{version}")]
    if shutil.which("pyenv"):
        candidates += sorted(Path(run("pyenv", "root").strip()).glob(f"versions/{version}.*/bin/python"))
    for candidate in filter(None, candidates):
        # A shim on PATH may stand for a version that is not selected.
        if subprocess.run([candidate, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return candidate
    return (pytest.fail if os.environ.get("REQUIRE_PYTHONS") else pytest.skip)(f"Python {version} is not installed")
