"""`outrider hook`. Without flags, `__main__` runs it before this module is loaded."""

import typer

from outrider_server.hook import process

# A usage error exits with status 2, which the agent programs take for a denial.
SETTINGS = {"ignore_unknown_options": True, "allow_extra_args": True}


def command(context: typer.Context) -> None:
    """Judge one event of Claude Code, Codex or Gemini CLI, given on standard input. See `outrider setup`."""
    process.answer_input(context.args)
