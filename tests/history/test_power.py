import re
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.integration, pytest.mark.skipif(sys.platform != "linux", reason="the shim reads /proc")]


def cut_power(times, *flags):
    command = [sys.executable, "-m", "tests.history", str(times), "--power", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_nothing_acknowledged_is_lost_when_the_power_goes():
    trial = cut_power(20)
    assert trial.returncode == 0, trial.stdout + trial.stderr
    assert int(re.search(r"'sectors lost': (\d+)", trial.stdout)[1]) > 0


def test_a_missing_sync_is_caught():
    trial = cut_power(6, "--plant", "commit_not_synced")
    assert re.search("Violation|lost acknowledged commits", trial.stderr), trial.stdout + trial.stderr
