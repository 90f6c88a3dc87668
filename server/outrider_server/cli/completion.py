"""`outrider completion`: Typer's script for a shell, which asks this command for each completion."""

from enum import StrEnum
from typing import Annotated

import typer
import typer.completion
import typer.main

from outrider_server.cli import COMPLETION_VARIABLE, build_app, enable_completion


class Shell(StrEnum):
    bash = "bash"
    zsh = "zsh"
    fish = "fish"


def command(shell: Annotated[Shell, typer.Argument(help="The shell: bash, zsh or fish.")]) -> None:
    """Print a script that completes commands and flags. Load it as in `eval "$(outrider completion bash)"`."""
    enable_completion()
    root = typer.main.get_command(build_app(only="completion"))
    raise typer.Exit(typer.completion.shell_complete(root, {}, "outrider", COMPLETION_VARIABLE, f"source_{shell}"))
