import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from tests.support import run_cli


def assert_nothing_is_left(output, folder):
    pids = {int(pid) for pid in re.findall(r"pid (\d+)", output)}
    assert len(pids) == 4
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    assert list(folder.iterdir()) == []


def test_the_demo_shows_its_four_scenes_whatever_the_users_settings(tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path), "OUTRIDER_STORE": "mine.db", "OUTRIDER_CONFIG": "none.yaml"}
    result = run_cli("demo", cwd=tmp_path, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.findall(r" x (\w+):", result.stdout) == ["conflict", "held", "token_limit", "cycle"]
    assert "['reproduce', 'patch', 'add a test']" in result.stdout
    assert "has spent 760 of 1,000 tokens" in result.stdout
    assert re.search(r"auditor +claims a step at PATCHED", result.stdout)
    assert "task fix-login is done" in result.stdout
    assert_nothing_is_left(result.stdout, tmp_path)


def test_a_demo_that_is_stopped_leaves_nothing_behind(tmp_path):
    command, environment = [sys.executable, "-m", "outrider_server", "demo"], {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        output = ""
        while "1. " not in output:
            output += next(demo.stdout)
        demo.send_signal(signal.SIGTERM)
        demo.communicate()
    assert_nothing_is_left(output, tmp_path)


def test_with_a_console_the_demo_stays_up_with_work_to_decide_until_ctrl_c(tmp_path):
    command = [sys.executable, "-m", "outrider_server", "demo", "--console"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "process_group": 0}
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}, **options) as demo:
        try:
            output = ""
            while not (found := re.search(r"console is at (\S+),", output)):
                output += next(demo.stdout)
            with httpx.Client(base_url=f"{found[1]}/api", trust_env=False) as http:
                escalations, waits = (http.post(name, json={}).json() for name in ("ListEscalations", "ListWaits"))
        finally:
            os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
        errors = demo.communicate()[1]
    assert [found["task"] for found in escalations["escalations"]] == ["refund-312", "market-study", "fix-rounding"]
    assert (len(waits["waits"]), len(waits["refused"])) == (2, 1)
    assert "Traceback" not in errors
    assert_nothing_is_left(output, tmp_path)
