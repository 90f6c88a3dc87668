"""The `outrider` command. Each public module here is one subcommand: its `command`, a function or a group."""

import importlib
import os
import sys
from typing import Annotated

import typer
import typer.completion

# Every subcommand, in the order of `--help` and of docs/cli.md.
GROUPS = {
    "Guard an agent": ("run", "setup", "hook", "mcp"),
    "Run the sidecar": ("serve", "demo", "health", "status"),
    "See what is happening": ("overview", "tasks", "trace", "escalations", "mail", "cost", "usage", "report"),
    "Act on tasks": ("resolve", "retry", "cancel", "limits", "pause", "unpause", "dead-letters"),
    "Use the board": ("locks", "board"),
    "Write a config and its workflows": ("init", "check", "route", "graph", "replay"),
    "Look after the store": ("backup", "restore", "purge", "spaces"),
    "Set up your shell": ("completion",),
}
# A shell's completion script sets this, and passes the words typed so far in another variable.
COMPLETION_VARIABLE = "_OUTRIDER_COMPLETE"
_HELP = """A deterministic watchdog for teams of LLM agents.

Start with `outrider demo`, or guard a program with `outrider run --max-cost 5 -- COMMAND`."""


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"outrider {version('outrider')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The flags that come before a subcommand, each of which acts through its callback."""


def build_app(only: str | None = None) -> typer.Typer:
    """The application; with `only`, just that subcommand is imported, which keeps start-up quick."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help=_HELP)(_options)
    groups = {name: group for group, names in GROUPS.items() for name in names}
    for name in [only] if only in groups else groups:
        module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        if isinstance(module.command, typer.Typer):
            app.add_typer(module.command, name=name, rich_help_panel=groups[name])
        else:
            settings = getattr(module, "SETTINGS", None)
            app.command(name, context_settings=settings, rich_help_panel=groups[name])(module.command)
    return app


def enable_completion() -> None:
    """Typer registers its shells when it makes its own completion flags, which `outrider completion` replaces."""
    typer.completion.get_completion_inspect_parameters()


def main() -> None:
    words = sys.argv
    if COMPLETION_VARIABLE in os.environ:
        enable_completion()
        words = (os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()
    build_app(only=next(iter(words[1:]), None))(prog_name="outrider")
