"""Builds from a clone of HEAD, as a user would, so uncommitted changes are not under test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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
def build(new_environment):
    builder = new_environment()
    builder.install("build")
    return lambda *arguments: builder.run("python", "-m", "build", *arguments)


@pytest.fixture(scope="session")
def sdist(build, clone, tmp_path_factory):
    build("--sdist", "--outdir", folder := tmp_path_factory.mktemp("sdist"), clone)
    return next(folder.iterdir())


@pytest.fixture(scope="session")
def wheel(new_environment, sdist, tmp_path_factory):
    """For the Python that runs the tests."""
    new_environment().run("pip", "wheel", "--no-deps", "--wheel-dir", folder := tmp_path_factory.mktemp("wheel"), sdist)
    return next(folder.iterdir())


@pytest.fixture(scope="session")
def client_wheel(build, clone, tmp_path_factory):
    source = shutil.copytree(clone / "clients/python", tmp_path_factory.mktemp("client") / "source")
    build("--outdir", source.parent, source)  # an sdist, and the wheel from that
    return next(source.parent.glob("*.whl"))


def find_python(version):
    candidates = [shutil.which(f"python{version}")]
    if shutil.which("pyenv"):
        candidates += sorted(Path(run("pyenv", "root").strip()).glob(f"versions/{version}.*/bin/python"))
    for candidate in filter(None, candidates):
        # A shim on PATH may stand for a version that is not selected.
        if subprocess.run([candidate, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return candidate
    return (pytest.fail if os.environ.get("REQUIRE_PYTHONS") else pytest.skip)(f"Python {version} is not installed")
