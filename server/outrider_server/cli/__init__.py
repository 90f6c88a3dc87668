"""The `outrider` command. Each public module here is one subcommand: its `command`, a function or a group."""

import importlib
import pkgutil
import sys

import typer


def build_app(only: str | None = None) -> typer.Typer:
    """The application; with `only`, just that subcommand is imported, which keeps start-up quick."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="A deterministic watchdog for teams of LLM agents.")(lambda: None)
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]
    for name in [only] if only in names else names:
        module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        if isinstance(module.command, typer.Typer):
            app.add_typer(module.command, name=name)
        else:
            app.command(name, context_settings=getattr(module, "SETTINGS", None))(module.command)
    return app


def main() -> None:
    build_app(only=next(iter(sys.argv[1:]), None))(prog_name="outrider")
