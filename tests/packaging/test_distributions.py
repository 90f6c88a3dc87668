import re
import subprocess
import sys
import tarfile
import zipfile

import httpx
import pytest

from tests.packaging.environments import run

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1200)]

PACKAGES = ("clients/python/outrider", "core/outrider_core", "server/outrider_server")
# Each way to install compiles once, so each takes one Python. The wheel's is the one that runs the tests.
OTHER_PYTHONS = sorted({"3.11", "3.12", "3.13"} - {f"3.{sys.version_info.minor}"})


def tracked(clone, *folders):
    return set(run("git", "ls-files", *folders, cwd=clone).splitlines())


def as_installed(path):
    return re.sub("^(clients/python|core|server)/", "", path)


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    return {re.sub(r"\.cpython-.*\.so$", ".so", name) for name in names if ".dist-info/" not in name}


def assert_demo_runs(environment):
    assert "Conflict" in environment.run("outrider", "demo").title()


def test_the_sdist_holds_the_sources_and_nothing_else(sdist, clone):
    with tarfile.open(sdist) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    metadata = {"LICENSE", "MANIFEST.in", "PKG-INFO", "README.md", "pyproject.toml", "setup.cfg", "setup.py"}
    assert {name for name in names if ".egg-info/" not in name} == tracked(clone, *PACKAGES, "proto") | metadata


def test_the_wheel_holds_the_packages_compiled_and_typed(wheel, clone):
    sources = {as_installed(path) for path in tracked(clone, *PACKAGES) if not path.endswith((".pxd", ".c", ".h"))}
    names = contents(wheel)
    assert names == {re.sub(r"\.pyx$", ".so", path) for path in sources}
    assert {
        "outrider_server/frontends/http/console/static/index.html",
        "outrider_server/frontends/http/console/static/views/lab.js",
    } <= names
    assert {f"{as_installed(package)}/py.typed" for package in PACKAGES} <= names
    assert {name.removesuffix(".so") + ".pyi" for name in names if name.endswith(".so")} <= names


def test_the_clients_wheel_is_pure_python_and_holds_only_the_client(client_wheel, clone):
    assert client_wheel.name.endswith("-py3-none-any.whl")
    assert contents(client_wheel) == set(map(as_installed, tracked(clone, PACKAGES[0])))


def test_the_demo_and_its_console_run_from_the_wheel(new_environment, wheel):
    environment = new_environment()
    environment.install(wheel)
    command = [environment.bin / "outrider", "demo", "--console"]
    with subprocess.Popen(command, cwd=environment.folder, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(found[1] for line in demo.stdout if (found := re.search(r"console is at (\S+),", line)))
            assert "Blackboard Lab" in httpx.get(f"{url}/views/lab.js", trust_env=False).text
        finally:
            demo.terminate()


def test_the_demo_runs_from_the_sdist(new_environment, sdist):
    environment = new_environment(OTHER_PYTHONS[0])
    environment.install(sdist)
    assert_demo_runs(environment)


def test_the_demo_runs_from_a_git_url(new_environment, clone):
    environment = new_environment(OTHER_PYTHONS[-1])
    environment.install(f"git+{clone.as_uri()}")
    assert_demo_runs(environment)


def test_the_client_and_the_full_install_replace_each_other(new_environment, wheel, client_wheel):
    environment = new_environment()
    for distribution in (client_wheel, wheel, client_wheel):
        environment.install(distribution)
        is_full = distribution == wheel
        assert environment.packages() == set(map(as_installed, PACKAGES if is_full else PACKAGES[:1]))
        assert (environment.bin / "outrider").exists() == is_full
        environment.run("python", "-c", "from outrider import AsyncClient, Client")
    environment.run("pip", "uninstall", "--yes", "outrider")
    assert environment.packages() == set()
