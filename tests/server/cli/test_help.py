"""`--help` by groups, and completion in real shells."""

import os
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from outrider_server import cli
from tests.support import run_cli

# Each loads the script, and prints what the shell offers at the end of the line in $LINE.
BASH = """
eval "$(outrider completion bash)"
read -ra COMP_WORDS <<<"$LINE"
[[ $LINE != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
registered=$(complete -p outrider)
registered=${registered#*-F }
"${registered%% *}" outrider
printf '%s\\n' "${COMPREPLY[@]}"
"""
FISH = "outrider completion fish | source; complete --do-complete $LINE | cut -f 1"
SHELLS = {"bash": ["--norc", "-c", BASH], "fish": ["--no-config", "-c", FISH]}


def test_every_command_is_in_one_group():
    modules = [module.name.replace("_", "-") for module in pkgutil.iter_modules(cli.__path__) if module.name[0] != "_"]
    assert sorted(name for names in cli.GROUPS.values() for name in names) == sorted(modules)


def test_the_version_is_the_installed_one():
    assert run_cli("--version", check=True).stdout == f"outrider {version('outrider')}\n"


def test_help_lists_each_group_with_its_commands_in_order():
    output = run_cli("--help", env={"PATH": os.environ["PATH"], "PYTHONUTF8": "1"}, check=True).stdout
    panels = re.findall(r"╭─ (.+?) ─(.*?)╰", output, re.S)[1:]

    assert [(title, tuple(re.findall(r"^│ (\S+)", body, re.M))) for title, body in panels] == list(cli.GROUPS.items())


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("outrider res", {"resolve", "restore"}),
        ("outrider board h", {"history"}),
        ("outrider run --max", {"--max-cost", "--max-tokens"}),
        ("outrider completion ", {"bash", "zsh", "fish"}),
        ("outrider tasks --state s", {"suspended"}),
    ],
)
def test_a_shell_completes_commands_flags_and_choices(shell, line, offered, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not on PATH")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "LINE": line, "HOME": str(tmp_path)}

    result = subprocess.run([shell, *SHELLS[shell]], env=environment, cwd=tmp_path, capture_output=True, text=True)

    assert (set(result.stdout.split()), result.stderr) == (offered, "")


def test_zsh_gets_its_own_script_and_an_unknown_shell_gets_an_error():
    assert run_cli("completion", "zsh", check=True).stdout.lstrip().startswith("#compdef outrider")
    assert run_cli("completion", "csh").returncode == 2
