"""The manual's examples run, and its reference names what the client has."""

import importlib
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from outrider_server.process import SidecarProcess

ROOT = Path(__file__).parents[2]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.MULTILINE | re.DOTALL)


def run(address, *command):
    environment = {**os.environ, "OUTRIDER_ADDRESS": address}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def shortened(reply, like):
    """The parts of a reply that the page shows."""
    if isinstance(like, dict):
        return {name: shortened(reply.get(name), part) for name, part in like.items()}
    return [shortened(*pair) for pair in zip(reply, like, strict=True)] if isinstance(like, list) else reply


def test_the_readmes_first_example_runs(shared_sidecar):
    output = run(shared_sidecar.address, sys.executable, "-c", blocks("README.md", "python")[0])
    assert output == "True Please review the draft. 640\n"


@pytest.mark.parametrize(
    ("page", "output"), [("docs/blackboard.md", "review/notes Ship it. False\n"), ("docs/python.md", "")]
)
def test_a_pages_examples_run_in_order(shared_sidecar, page, output):
    assert run(shared_sidecar.address, sys.executable, "-c", "\n".join(blocks(page, "python"))) == output


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_the_grpcurl_walk_through_gives_the_replies_shown():
    lines = "".join(blocks("docs/grpc.md", "console")).replace("\\\n", "").splitlines()
    script = "\n".join(line.removeprefix("$ ") for line in lines if line.startswith("$ "))
    shown = [json.loads(line) for line in lines if not line.startswith("$ ")]
    with SidecarProcess() as process:
        output = run(process.address, "sh", "-ec", script)
    assert shortened(json.loads("[" + output.replace("}\n{", "},{") + "]"), shown) == shown


@pytest.mark.parametrize("name", ["Client", "Task", "Agent", "Board", "Hold", "Step", "Escalation"])
def test_the_python_reference_names_real_methods_and_arguments(name):
    module = importlib.import_module(f"outrider._sync.{'worker' if name == 'Step' else name.lower()}")
    section = read("docs/python.md").partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    calls = re.findall(r"`([a-z_]+)\((.*?)\)`", section)
    assert calls
    for method, arguments in calls:
        parameters = inspect.signature(getattr(getattr(module, name), method)).parameters
        assert set(re.findall(r"\w+", arguments)) <= set(parameters), method
