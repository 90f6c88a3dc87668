"""`outrider hook`. Without flags, `__main__` runs it before this module is loaded."""

from outrider_server.hook import process


def command() -> None:
    """Judge one event of Claude Code, Codex or Gemini CLI, given on standard input. See `outrider setup`."""
    process.main()
