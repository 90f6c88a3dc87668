"""Programs written against the last release work with today's sidecar. If this fails, mend the sidecar."""

import re
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.integration, pytest.mark.timeout(300)]

# GetUsage came after the release, so the released sidecar would answer it with UNIMPLEMENTED.
PROBE = """
import grpc, outrider
from outrider_server.process import SidecarProcess

with SidecarProcess() as process, grpc.insecure_channel(process.address) as channel:
    channel.unary_unary("/outrider.v1.ClusterService/GetUsage")(b"", timeout=30)
print(outrider.__path__[0])
"""


def sources(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.py")}


def test_the_client_is_the_released_one_and_the_sidecar_is_todays(release):
    imported = Path(release.run(release.python, "-c", PROBE).strip())

    assert imported.is_relative_to(release.folder / ".venv")
    assert sources(imported) == sources(release.folder / "clients/python/outrider")


def test_the_readmes_example(release, serve):
    (program,) = re.findall(r"```python\n(.*?)```", (release.folder / "README.md").read_text(encoding="utf-8"), re.S)

    output = release.run(release.python, "-c", program, OUTRIDER_ADDRESS=serve().address)

    assert output == "True Please review the draft. 640\n"


def test_the_pipeline_example(release):
    """Its released test imports the sidecar's config loader, so it cannot run beside the client alone."""
    output = release.run(release.python, "examples/pipeline/run.py")

    assert output.endswith("=> Hooli and Initech: 48027\n23 agents did 978 steps\n58 PUBLISHED, 2 REJECTED\n")


@pytest.mark.parametrize("tests", ["examples/test_arbiter.py", "examples/test_fan_out.py", "client"])
def test_the_released_python_tests(release, tests):
    output = release.run(release.python, "-m", "pytest", "-q", "-rsf", f"tests/{tests}")

    assert re.search(r"^\d+ passed in", output, re.M), output


def test_the_released_typescript_tests(release, typescript):
    output = release.run("npm", "test", folder=typescript, PYTHON=sys.executable)

    assert re.search(r"pass [1-9]", output), output


def test_the_example_with_a_node_agent_and_a_python_agent(release, typescript):
    output = release.run(release.python, "examples/node_and_python/run.py")

    assert "Together they spent 9,600 of 10,000 tokens." in output
