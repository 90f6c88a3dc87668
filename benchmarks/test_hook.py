"""A hook runs on every tool call, so it is measured from its start to its exit, beside a Python that does nothing."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from outrider_server.process import SidecarProcess

ROUNDS, TARGET = 60, 4


def test_a_hook_beside_an_empty_python(tmp_path, figure):
    (file := tmp_path / "edited.py").write_text("pass\n" * 2_000)
    hook = [Path(sys.executable).with_name("outrider"), "hook"]
    with SidecarProcess(tmp_path / "outrider.db") as sidecar:

        def seconds_of(command, **event):
            began = time.perf_counter()
            done = subprocess.run(
                command,
                input=json.dumps(event).encode(),
                capture_output=True,
                env={"OUTRIDER_ADDRESS": sidecar.address},
            )
            assert (done.returncode, done.stdout) == (0, b"")
            return time.perf_counter() - began

        times = {"python": [], "PreToolUse": [], "PostToolUse": []}
        for number in range(ROUNDS):
            edit = {"file_path": str(file), "old_string": "pass", "new_string": f"step_{number}()"}
            call = {"session_id": "s", "tool_name": "Edit", "tool_input": edit, "tool_use_id": str(number)}
            times["python"].append(seconds_of([sys.executable, "-c", "pass"]))
            times["PreToolUse"].append(seconds_of(hook, hook_event_name="PreToolUse", **call))
            file.write_text(f"step_{number}()\n" * 2_000)
            times["PostToolUse"].append(seconds_of(hook, hook_event_name="PostToolUse", tool_response=edit, **call))
    empty = statistics.median(times.pop("python"))
    for event, seconds in times.items():
        ratio = (median := statistics.median(seconds)) / empty
        measured = f"{median * 1e3:.0f} ms against {empty * 1e3:.0f}: {ratio:.1f} times"
        figure(f"A hook on an edit's {event}, against `python -c pass`", measured, f"{TARGET} times", ratio <= TARGET)
