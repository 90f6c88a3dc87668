"""The client's own tests, run where only the client is installed, against a sidecar from the full install."""

import shutil
import sys
import tomllib

import pytest

from outrider_core.settings import MIB
from tests.packaging.environments import ROOT

# Stands in for `python -m outrider_server`, which is how the tests start a sidecar.
LAUNCHER = f"""
import os, sys
del os.environ["PYTHONPATH"]
os.execv({sys.executable!r}, [{sys.executable!r}, "-I", "-m", "outrider_server", *sys.argv[1:]])
"""


@pytest.fixture
def suite(clone, tmp_path):
    """The tests, with the little that they import from the server and the core."""
    shutil.copytree(clone / "tests", tmp_path / "tests")
    shutil.copy(clone / "pyproject.toml", tmp_path)
    for package in ("outrider_server", "outrider_core"):
        (tmp_path / package).mkdir()
    for name in ("__init__.py", "errors.py", "process.py"):
        shutil.copy(clone / "server/outrider_server" / name, tmp_path / "outrider_server")
    (tmp_path / "outrider_server/__main__.py").write_text(LAUNCHER)
    (tmp_path / "outrider_core/settings.py").write_text(f"MIB = {MIB}\n")
    return tmp_path


@pytest.mark.integration
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("python", "protobuf", "grpcio"), [("3.11", "5.29.3", "1.70.0"), ("3.12", "6.*", "1.*"), ("3.13", "7.*", "1.*")]
)
def test_the_client_installs_with_no_compiler_and_passes_its_tests(
    new_environment, clone, suite, python, protobuf, grpcio
):
    environment = new_environment(python)
    source = f"git+{clone.as_uri()}#subdirectory=clients/python"
    environment.install(source, f"protobuf=={protobuf}", f"grpcio=={grpcio}", CC="false", CXX="false")
    installed = set(environment.versions()) - {"pip", "setuptools", "typing_extensions"}  # the last is grpcio's
    assert installed == {"outrider", "grpcio", "protobuf"}
    assert environment.packages() == {"outrider"}
    environment.run("python", "-W", "error", "-c", "from outrider import AsyncClient, Client")

    environment.install("pytest", "pytest-asyncio", "pytest-timeout", "pytest-xdist")
    print(environment.run("pytest", "-q", "-n", "2", "tests/client", cwd=suite, PYTHONPATH=str(suite)))


def test_the_client_has_the_full_distributions_name_version_and_licence():
    full, client = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "clients/python")
    )
    assert (client["name"], client["version"]) == (full["name"], full["version"] + "+client")
    assert client["requires-python"] == full["requires-python"]
    assert set(client["dependencies"]) <= set(full["dependencies"])
    assert (ROOT / "clients/python/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
