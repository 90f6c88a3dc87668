import json
import os
import subprocess
import sys
from pathlib import Path

from outrider import Client
from outrider_server.process import SidecarProcess
from tests.support import eventually, run_cli

EXAMPLE = Path(__file__).parents[2] / "examples/release"


def test_the_release_runs_through_kills_and_is_decided_from_the_command_line(tmp_path):
    with (
        SidecarProcess(tmp_path / "outrider.db", EXAMPLE / "outrider.yaml") as sidecar,
        Client(sidecar.address) as client,
    ):
        env = {**os.environ, "OUTRIDER_ADDRESS": sidecar.address}
        with subprocess.Popen([sys.executable, EXAMPLE / "run.py"], stdout=subprocess.PIPE, text=True, env=env) as run:
            try:
                for number in range(5):
                    (asked,) = eventually(lambda: json.loads(run_cli("escalations", "--json", env=env).stdout))
                    if number == 1:
                        sidecar.restart()
                    run_cli(
                        "resolve", "--escalation", asked["id"], "--choice", asked["choices"][0], env=env, check=True
                    )
                    if number == 3:
                        eventually(lambda: client.task("v2.4").status().delay_ends_in)
                        sidecar.restart()
                printed = run.communicate(timeout=60)[0]
            finally:
                run.kill()
    assert "RELEASED {'deployed_to': ['staging', 'canary', 'production'], 'built_by': 'fast-farm'}" in printed
