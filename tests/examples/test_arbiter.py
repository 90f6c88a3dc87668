import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/arbiter.py"


def test_the_arbiter_gets_a_stuck_review_finished():
    output = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True).stdout
    story = [
        "warned (ping_pong)",
        "stopped (ping_pong)",
        "write timeout=60",
        "reviewer: Approved.",
        "add-fetch is done",
    ]

    places = [output.index(event) for event in story]
    assert places == sorted(places)
    assert "timeout=60" in output[places[-1] :]
