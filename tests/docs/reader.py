"""Follows one page from top to bottom, in an empty folder and beside a real sidecar.

- `yaml` is saved as the file that a first line `# NAME.yaml` names. Without one, it is loaded as the sidecar's config.
- `python` is run, with the names of the page's earlier blocks. A `text` block straight after it is its output.
  One that imports an adapter needs a framework, so test_examples.py matches it with that adapter's page instead.
- `sh` is run by bash, command by command, and each must succeed.
- `console` is too, and each command must print what is shown. One that fails is followed by `echo $?`.

A sidecar starts when one is first needed, and again after the config changes. A page's own `outrider serve` replaces
it. Every port that a page names becomes a free one on loopback. stand_ins.py has the commands that are not run.
"""

import contextlib
import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

from outrider import DEFAULT_ADDRESS, Client
from outrider_server import config
from tests.docs.manual import ROOT, blocks, commands
from tests.docs.outputs import assert_shows
from tests.docs.stand_ins import STAND_INS, parse, require

LANGUAGES = ("yaml", "python", "sh", "console")
CONFIG = "outrider.yaml"
ADDRESS = re.compile(r"(?:127\.0\.0\.1|0\.0\.0\.0|localhost):(\d+)(?!:\d|\d)")
CALLS_A_SIDECAR = re.compile(r"(?m)^(grpcurl|outrider (?!serve|run|demo|check|route|graph|replay|init|restore))")
# A command that never returns, or that has a stand-in, only notes its arguments and variables.
PRELUDE = """
note() { printf '%s\\0' "$@" >.arguments; env -0 >.noted; }
outrider() { case "$*" in serve* | run* | demo*--console*) note outrider "$@" ;; *) command outrider "$@" ;; esac; }
trap 'status=$?; wait; env -0 >.variables; exit $status' EXIT
""" + "".join(f'{program}() {{ note {program} "$@"; }}\n' for program in STAND_INS)


def adapter_in(block):
    """The name of the adapter that a block imports, if any."""
    found = re.search(r"(?m)^from outrider\.adapters\.(\w+) import", block.text)
    return found and found[1]


class Reader:
    def __init__(self, folder, monkeypatch):
        self.folder, self.printed, self.replacements = folder, "", {".venv/bin/": ""}
        self.recorded_variables = {}  # of the last command that was only noted
        self._monkeypatch, self._names, self._ports, self._status = monkeypatch, {}, {}, 0
        self._sidecar, self._is_stale = None, False
        shutil.copytree(ROOT / "deploy", folder / "deploy")
        (folder / CONFIG).touch()
        monkeypatch.chdir(folder)
        for name in [name for name in os.environ if name.startswith(("OUTRIDER_", "OTEL_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("OUTRIDER_ADDRESS", "OUTRIDER_LISTEN"):
            monkeypatch.setenv(name, self.local(DEFAULT_ADDRESS))

    def follow(self, page, languages=LANGUAGES):
        for block in blocks(page):
            if block.language in languages and not adapter_in(block):
                try:
                    {"yaml": self._save, "python": self._execute}.get(block.language, self._type)(block)
                except Exception as error:
                    error.add_note(f"in the block at {block}")
                    raise

    def local(self, text):
        for example, real in self.replacements.items():
            text = text.replace(example, real)
        return ADDRESS.sub(lambda found: f"127.0.0.1:{self._port_for(found[1])}", text)

    def shell(self, command, may_fail=False):
        """Runs it with the variables that earlier commands set, and returns what it printed."""
        if command.startswith("grpcurl"):
            require("grpcurl")
        if command.startswith("outrider restore"):
            self.stop_sidecar()  # as the pages say to
        if CALLS_A_SIDECAR.search(command):
            self.need_sidecar()
        script = f"{PRELUDE}set -ao pipefail\n(exit {self._status})\n{self.local(command)}"
        result = subprocess.run(
            ["bash", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._status = result.returncode
        assert bool(self._status) == may_fail, f"{command}exited with {self._status}:\n{result.stdout}"
        for name, value in self._variables(".variables").items():
            if name not in ("_", "SHLVL", "PYTEST_CURRENT_TEST") and os.environ.get(name) != value:
                self._monkeypatch.setenv(name, value)
        if Path(".arguments").exists():
            (program, *arguments), self.recorded_variables = self._take(".arguments"), self._variables(".noted")
            if (program, arguments[0]) == ("outrider", "run"):  # tests/agents runs the real programs
                parse(arguments)
            elif program == "outrider":
                self._serve(arguments, self.recorded_variables)
                self._is_stale = arguments[0] == "demo"  # whose sidecar is its own
            else:
                STAND_INS[program](self, *arguments)
        return result.stdout

    def need_sidecar(self):
        if not self._sidecar or self._is_stale:
            self._serve(["serve", "--config", CONFIG], os.environ)

    def stop_sidecar(self):
        if sidecar := self._sidecar:
            self._sidecar = None
            assert sidecar.poll() is None, f"{sidecar.args} did not keep running"
            sidecar.send_signal(signal.SIGTERM)
            sidecar.communicate()

    def close(self):
        for value in self._names.values():
            if isinstance(value, Client):
                value.close()
        for held in self._ports.values():
            held.close()
        self.stop_sidecar()

    def _save(self, block):
        name = named[1] if (named := re.match(r"# (\w+\.yaml)\n", block.text)) else CONFIG
        Path(name).write_text(block.text, encoding="utf-8")
        if name == CONFIG:
            config.load(Path(name))
            self._is_stale = True
        else:
            uses = [other for other in blocks(block.page) if other.language in ("sh", "console") and name in other.text]
            assert uses, f"no command reads {name}"

    def _execute(self, block):
        self.need_sidecar()
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile("\n" * block.line + self.local(block.text), ROOT / block.page, "exec"), self._names)
        self.printed += output.getvalue()
        if block.output is not None:
            assert_shows(block.output, output.getvalue())

    def _type(self, block):
        typed = commands(block)
        for (command, shown), (following, _) in zip(typed, [*typed[1:], ("", "")], strict=True):
            real = self.shell(command, may_fail=following == "echo $?\n")
            if shown is not None:
                assert_shows(self.local(shown), real)

    def _serve(self, arguments, variables):
        self.stop_sidecar()
        sidecar = subprocess.Popen(["outrider", *arguments], env=variables, stdout=subprocess.PIPE, text=True)
        self._sidecar, self._is_stale = sidecar, False
        if not any(re.search("listening on|console is at", line) for line in sidecar.stdout):
            self._sidecar = None
            raise AssertionError(f"outrider {arguments} exited with {sidecar.wait()}")

    def _port_for(self, example):
        """Bound and not listening: a server can still take it, and no other test is given it."""
        if example not in self._ports:
            self._ports[example] = held = socket.socket()
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
        return self._ports[example].getsockname()[1]

    def _take(self, name):
        items = os.fsdecode(Path(name).read_bytes()).split("\0")[:-1]
        Path(name).unlink()
        return items

    def _variables(self, name):
        return dict(item.split("=", 1) for item in self._take(name))
