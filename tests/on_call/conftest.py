"""The questions of the person on call, asked of a real sidecar on SQLite and of a cluster of two."""

import contextlib
import json
import signal

import pytest
from typer.testing import CliRunner

from outrider import Client
from outrider_server.cli import build_app
from outrider_server.process import SidecarProcess

CONFIG = """
profiles: {default: {max_tokens: null, max_deliveries: 1}}
prices: {big: {input: 1000, output: 1000}, small: {input: 1, output: 1}}
space_budgets: {"cust-*": {per: week, max_cost: 1}}
label_budgets:
  customer:
    "*": {per: month, max_cost: 50}
    acme: {per: month, max_cost_micros: 900_000_000}
stages: {NEW: [{target: reader, next: DONE}]}
"""


class Site:
    """Agents call the first sidecar, and commands the last."""

    def __init__(self, sidecars, stack):
        self.sidecars, self._stack = sidecars, stack

    def client(self, space="default"):
        return self._stack.enter_context(Client(self.sidecars[0].address, space))

    def run(self, *arguments, status=0):
        result = CliRunner().invoke(build_app(arguments[0]), [*arguments, "--address", self.sidecars[-1].address])
        assert (result.exit_code, isinstance(result.exception, Exception)) == (status, False), result.output
        return result.output if status else result.stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))


@pytest.fixture(params=["sqlite", "cluster"])
def site(request, tmp_path):
    (config := tmp_path / "outrider.yaml").write_text(CONFIG)
    stores = [request.getfixturevalue("database")] * 2 if request.param == "cluster" else [tmp_path / "outrider.db"]
    with contextlib.ExitStack() as stack:
        sidecars = []
        for store in stores:
            sidecars.append(SidecarProcess(store, config))
            stack.callback(sidecars[-1].stop, signal.SIGKILL)
        yield Site(sidecars, stack)
