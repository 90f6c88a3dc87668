"""One sidecar with the default limits, whose peak memory is checked after every test."""

import contextlib
import re
from pathlib import Path

import pytest

from outrider_server.process import SidecarProcess
from tests.limits.plain import PlainCaller

MIB = 1024 * 1024
LONGEST_CONDITION = "ctx.stage != '" + "x" * 3_985 + "'"
DEEPEST_CONDITION = "not " * 31 + "False"
CONFIG = f"""
profiles: {{default: {{max_tokens: null, max_turns: null}}}}
workflows:
  default: {{stages: {{A: [{{target: worker, next: B}}], B: [{{target: worker, next: DONE}}]}}}}
  each: {{stages: {{A: [{{target: worker, for_each: "ctx.payload['items']", into: results, next: DONE}}]}}}}
  round: {{stages: {{A: [{{target: worker, next: [A, DONE]}}]}}}}
  long:
    limits: {{visits: 1000}}
    stages:
      A: [{{target: worker, for_each: "[1, 2, 3]", into: results, next: B}}]
      B: [{{target: worker, next: [B, DONE]}}]
  conditions:
    stages:
      A: [{{condition: "{LONGEST_CONDITION}", goto: B}}]
      B: [{{condition: "{DEEPEST_CONDITION}", goto: C}}]
      C: [{{condition: "all(n + 1 > n for n in ctx.payload['n'])", goto: DONE}}]
"""


@pytest.fixture(scope="session")
def memory_cap():
    """`with memory_cap(sidecar, mebibytes)` bounds how far its peak rises, where the system tells."""

    @contextlib.contextmanager
    def cap(sidecar, mebibytes):
        status = Path(f"/proc/{sidecar.process.pid}/status")

        def peak():
            return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) * 1024 if status.exists() else 0

        before = peak()
        yield
        assert peak() - before < mebibytes * MIB

    return cap


@pytest.fixture(scope="session")
def default_limits(tmp_path_factory):
    (config := tmp_path_factory.mktemp("limits") / "outrider.yaml").write_text(CONFIG, encoding="utf-8")
    with SidecarProcess(config=config) as process:
        yield process


@pytest.fixture
def call(default_limits, space, memory_cap):
    with PlainCaller(default_limits.address, space) as caller, memory_cap(default_limits, 128):
        caller.open_task(name="t")
        yield caller
