"""The closest checks for commands that are NOT run: they need an engine or a cluster, install, or take many minutes.

Each gets the reader and the command's arguments, after the shell has expanded them.
"""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

import pytest
import typer.main
from ruamel.yaml import YAML

from outrider_server.cli import build_app
from tests.docs.manual import ROOT, read


@cache
def command_line():
    return typer.main.get_command(build_app())


def parse(arguments):
    """As `outrider` would, without running the command."""
    command, arguments = command_line(), list(arguments)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    command.make_context("outrider", arguments)


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH; `make tools` fetches it")


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(reader, *arguments):
    """The targets exist. Where a recipe calls `outrider`, that line is really run."""
    plan = output_of("make", "--dry-run", "--no-print-directory", *arguments, cwd=ROOT)
    for command in re.findall(r"(?m)^\.venv/bin/(outrider .*)", plan):
        reader.shell(command)


def pip(_, action, *requirements):
    """What is installed by path is a project, and has those extras."""
    assert action == "install"
    for requirement in requirements:
        folder, extras = re.fullmatch(r"(\.[\w./]*)(?:\[(.+)\])?", requirement).groups("")
        project = tomllib.loads(read(f"{folder}/pyproject.toml"))["project"]
        assert set(re.findall(r"[\w-]+", extras)) <= set(project["optional-dependencies"])


def pytest_(_, *arguments):
    """The benchmarks that it names exist."""
    paths = [argument.partition("::")[0] for argument in arguments if argument.startswith("benchmarks")]
    assert paths
    assert all((ROOT / path).exists() for path in paths)


def python(_, option, module, *arguments):
    """The module starts, and has those flags."""
    usage = output_of(sys.executable, option, module, "--help", cwd=ROOT)
    assert {argument for argument in arguments if argument.startswith("--")} <= set(re.findall(r"--[\w-]+", usage))


def docker(reader, action, *arguments):
    """Compose accepts the file and the flags. The image has the volumes and ports. `outrider` accepts the rest."""
    if action == "compose":
        require("docker-compose")
        _, file, action, *rest = arguments
        options = {"cwd": reader.folder, "env": reader.recorded_variables}
        project = json.loads(output_of("docker-compose", "--file", file, "config", "--format", "json", **options))
        usage = output_of("docker-compose", action, "--help", **options)
        own = rest[: rest.index("outrider")] if action == "exec" else rest
        assert {word for word in own if word.startswith("--")} <= set(re.findall(r"--[\w-]+", usage))
        if action == "exec":
            service, _, *command = rest[len(own) :]
            assert service in project["services"]
            parse(command)
    else:
        assert action == "run"
        image = read("Dockerfile")
        for flag, instruction in (("--volume", "VOLUME"), ("--publish", "EXPOSE")):
            inside = arguments[arguments.index(flag) + 1].rpartition(":")[2]
            assert re.search(rf"(?m)^{instruction} .*(?<![\w/]){inside}(?![\w/])", image)
        parse(arguments[len(arguments) - arguments[::-1].index("outrider") :])


def kubectl(reader, *arguments):
    """The files exist, and the secret has the name and the keys that the pod asks for."""
    match arguments:
        case "apply", "--filename", file:
            assert "Pod" in [document["kind"] for document in YAML(typ="safe").load_all(reader.folder / file)]
        case "create", "secret", "generic", name, file, literal:
            path, key = Path(file.removeprefix("--from-file=")), literal.removeprefix("--from-literal=").split("=")[0]
            assert (reader.folder / path).is_file()
            pod = read("deploy/kubernetes.yaml")
            assert all(re.search(rf"{part}\b", pod) for part in (f"secretName: {name}", f"/{path.name}", f"key: {key}"))
        case _:
            pytest.fail(f"nothing checks kubectl {arguments}")


def base_image_script(_, tag):
    """The page's tag is the one that CI builds with it."""
    assert f'BASE={tag}\ntools/make-base-image.sh "$BASE"' in read(".ci/steps/image.sh")


STAND_INS = {
    "docker": docker,
    "kubectl": kubectl,
    "make": make,
    "pip": pip,
    "pytest": pytest_,
    "python": python,
    "tools/make-base-image.sh": base_image_script,
}
