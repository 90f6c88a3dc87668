"""The demo's processes and its screen."""

import contextlib
import json
import subprocess
import sys
import time
from typing import Self

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from outrider_server.demo.actor import Tone
from outrider_server.text import printable

_STYLES: dict[Tone, str] = {"plain": "", "warning": "yellow", "stop": "bold red"}
_MARKS: dict[Tone, str] = {"plain": " ", "warning": "!", "stop": "x"}
_WIDEST = 110
# Slow enough for the eye to follow. A pipe is not kept waiting.
_SECONDS_PER_LINE = 0.15


class AgentFailed(Exception):
    pass


class Screen:
    def __init__(self) -> None:
        self._console = Console()

    def heading(self, text: str) -> None:
        self._console.print()
        self._console.print(Text(text, "bold"), soft_wrap=True)

    def line(self, who: str, text: str, tone: Tone = "plain") -> None:
        console, text = self._console, printable(text)
        if not console.is_terminal:
            print(f"  {who:<10} {_MARKS[tone]} {text}", flush=True)
            return
        row = Table.grid(Column(width=12, style="cyan"), Column(width=1), Column(overflow="fold"), padding=(0, 1))
        row.add_row(f"  {who}", Text(_MARKS[tone], _STYLES[tone]), Text(text, _STYLES[tone]))
        console.print(row, width=min(console.width, _WIDEST))
        time.sleep(_SECONDS_PER_LINE)


class AgentProcess:
    """An `Actor` in a process of its own."""

    def __init__(self, name: str, address: str, screen: Screen) -> None:
        self.name = name
        self._screen = screen
        # In its own process group, so that Ctrl-C reaches only the demo, which then ends it.
        self._process = subprocess.Popen(
            [sys.executable, "-m", "outrider_server.demo.actor", address, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        self.pid = self._process.pid

    def do(self, action: str, *arguments: object) -> None:
        self.cue(action, *arguments)
        self.listen()

    def cue(self, action: str, *arguments: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # `listen` says what became of it
            print(json.dumps([action, *arguments]), file=self._process.stdin, flush=True)

    def listen(self) -> None:
        """Shows what the agent reports, until it has carried out its cue."""
        for line in self._process.stdout or ():
            if line == "\n":
                return
            self._screen.line(self.name, *json.loads(line))
        raise AgentFailed(f"agent {self.name!r} exited with status {self._process.wait()}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)
