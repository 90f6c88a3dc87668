"""Follows a page of docs/adapters/, block by block, with a model that repeats a call four times and then answers."""

import contextlib
import io
import re
import shlex
import subprocess
import sys

from tests.adapters.contract import looking_up
from tests.adapters.processes import ROOT

PAGES = ROOT / "docs/adapters"


def parts(page):
    """The page's headings and blocks, in order, as (heading, language, text)."""
    return re.findall(r"^## ([^\n]*)|^```(\w*)\n(.*?)^```", (PAGES / page).read_text(), re.MULTILINE | re.DOTALL)


def check_install(line):
    """The command resolves, names extras that exist, and asks for nothing that this environment lacks."""
    pip, *arguments = shlex.split(line, comments=True)
    assert pip == "pip"
    command = [ROOT / ".venv-uv/bin/uv", pip, *arguments, "--dry-run", "--python", sys.executable]
    plan = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    assert "does not have an extra" not in plan
    assert set(re.findall(r"^ \+ ([\w-]+)", plan, re.MULTILINE)) <= {"outrider"}


def follow(page, start, provider, monkeypatch):
    (observing,) = (text for _, language, text in parts("index.md") if language == "yaml")
    provider.script = looking_up(*["A17"] * 4)
    names, printed, process = {"__name__": "page"}, io.StringIO(), None
    for heading, language, text in parts(page):
        if heading in ("Observe", "Enforce", "Example"):
            if process:
                process.kill()
            process = start(observing if heading == "Observe" else "")
            monkeypatch.setenv("OUTRIDER_ADDRESS", process.address)
        elif language == "sh":
            check_install(text)
        elif language == "python":
            with contextlib.redirect_stdout(printed := io.StringIO()):
                exec(text, names)
        elif language == "text":
            assert_shows(printed.getvalue(), text)
        elif language == "console":
            command, _, shown = text.removeprefix("$ outrider ").partition("\n")
            assert_shows(process.cli(*shlex.split(command)), shown)
        else:
            assert heading or text == observing, f"no test runs this block: {text}"


def assert_shows(output, shown):
    """`...` stands for anything, and spacing does not count."""
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    assert re.fullmatch(pattern, " ".join(output.split())), output
