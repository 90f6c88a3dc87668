"""The TypeScript client: its own suite, its use from outside the checkout, its manual and its example."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from outrider import Client
from tests.docs.manual import blocks

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]


def run(folder, *command, **variables):
    result = subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def project(package, tmp_path_factory):
    """A user's project, with the client installed by path."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text("{}")
    (block,) = blocks("docs/typescript.md", "sh")
    checkout = tmp_path_factory.mktemp("checkout")
    shutil.copytree(package, checkout / "clients/typescript", ignore=shutil.ignore_patterns("node_modules", "dist"))
    run(
        folder, "bash", "-ec", block.text, CHECKOUT=checkout, npm_config_prefer_offline="true", npm_config_audit="false"
    )
    return folder


def test_its_own_suite_passes(package):
    assert re.search(r"pass [1-9]", run(package, "npm", "test", PYTHON=sys.executable))


def test_the_lock_file_names_no_registry(package):
    assert '"resolved"' not in (package / "package-lock.json").read_text()


@pytest.mark.parametrize(
    ("name", "imports"),
    [
        ("main.mjs", 'import { Client } from "outrider"; import { BoardServiceClient } from "outrider/v1/board";'),
        ("main.cjs", 'const { Client } = require("outrider"); require("outrider/v1/board");'),
    ],
)
def test_a_program_that_never_closes_it_exits_and_rounds_no_integer(project, shared_sidecar, space, name, imports):
    program = f'new Client(undefined, {{ space: "{space}" }}).board.update("id", (old) => old + 2n);'
    (project / name).write_text(imports + program)
    with Client(shared_sidecar.address, space) as sidecar:
        sidecar.board.put("id", 2**63 + 1)
        run(project, "node", name, OUTRIDER_ADDRESS=shared_sidecar.address)
        assert sidecar.board.get("id").value == 2**63 + 3


def test_the_manuals_examples_compile_strictly_and_run(package, project, serve):
    (project / "manual.mts").write_text("\n".join(block.text for block in blocks("docs/typescript.md", "ts")))
    options = ["--strict", "--module", "node20", "--types", "node", "--typeRoots", package / "node_modules/@types"]
    run(project, package / "node_modules/.bin/tsc", *options, "manual.mts")
    process = serve("stages: {NEW: [{target: auditor, next: DONE}]}")
    output = run(project, "node", "manual.mjs", OUTRIDER_ADDRESS=process.address)
    assert output == "coder Please review the draft.\n{ lines: [ 3, 4 ], ok: true }\n"


def test_a_node_agent_and_a_python_agent_share_a_board_and_a_budget(package):
    output = run(ROOT, sys.executable, "examples/node_and_python/run.py")
    shares = re.findall(r"(\w+) wrote (\d+) notes for ([\d,]+) tokens", output)
    assert [name for name, _, _ in shares] == ["node", "python"]
    assert all(0 < int(notes) * 400 == int(tokens.replace(",", "")) for _, notes, tokens in shares)
    assert output.count("stopped: token_limit") == 2
    assert "Together they spent 9,600 of 10,000 tokens." in output
