"""The hook and the MCP server, as real processes beside a real sidecar."""

import json
import os
import subprocess
import sys

import pytest

from tests.coding_agents.programs import PROGRAMS

OUTRIDER = [sys.executable, "-m", "outrider_server"]


@pytest.fixture
def variables(shared_sidecar, space):
    return {"PATH": os.defpath, "OUTRIDER_ADDRESS": shared_sidecar.address, "OUTRIDER_SPACE": space}


@pytest.fixture
def run_hook(variables):
    def run(event, **more):
        given = event if isinstance(event, bytes) else json.dumps(event).encode()
        done = subprocess.run([*OUTRIDER, "hook"], input=given, capture_output=True, env=variables | more, check=True)
        assert b"allow" not in done.stdout
        return json.loads(done.stdout or "{}")

    return run


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "src/login.py").parent.mkdir()
    path.write_text("first\n")
    return path


@pytest.fixture
def session(run_hook, tmp_path):
    """session(program, id) sends its events to the hook."""
    return lambda program, id, **options: PROGRAMS[program](run_hook, id, tmp_path, **options)
