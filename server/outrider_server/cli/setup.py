"""`outrider setup`: the settings that give a coding agent the hook and the MCP server."""

import json
import os
import shlex
import sys
from enum import StrEnum
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from outrider_server.cli._client import Json
from outrider_server.cli._output import complain, print_json

# Codex gives an MCP server only the variables that its settings name.
_VARIABLES = [
    f"OUTRIDER_{name}"
    for name in ("ADDRESS", "SPACE", "TOKEN", "AGENT", "TASK", "RUN", "TLS", "TLS_CA", "CLIENT_CERT", "CLIENT_KEY")
]
# Gemini CLI withholds variables whose names look secret, unless its settings name them.
_SECRETS = {"OUTRIDER_TOKEN": "$OUTRIDER_TOKEN"}
# The events that Claude Code and Codex share.
_OF_BOTH = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SubagentStop", "SessionEnd")


class Program(StrEnum):
    claude = "claude"
    codex = "codex"
    gemini = "gemini"
    opencode = "opencode"


def command(program: Annotated[Program, typer.Argument(help="The coding agent.")], as_json: Json = False) -> None:
    """Print the settings that give a coding agent Outrider's hook and MCP tools. It changes no file."""
    files = _settings(program)
    if not find_spec("mcp"):
        complain("warning: the MCP server needs the extra `mcp`: run `pip install '.[mcp]'` in Outrider's folder")
    if as_json:
        print_json(files)
        return
    for path, content in files.items():
        print(f"# Add this to {path}\n{content}")
    if program is Program.codex:
        print("# Codex skips hooks until you trust them with /hooks, and again after each change.")


def _settings(program: Program) -> dict[str, str]:
    """Each file's path in a repository, and its text. An agent's PATH may lack this command, so it is named in full."""
    script = os.path.join(os.path.dirname(sys.executable), "outrider")
    start = [script] if os.path.exists(script) else [sys.executable, "-m", "outrider_server"]
    server = {"command": start[0], "args": [*start[1:], "mcp"]}

    def hooks(*events: str) -> dict[str, Any]:
        return {event: [{"hooks": [{"type": "command", "command": shlex.join([*start, "hook"])}]}] for event in events}

    if program is Program.claude:
        claude = {"hooks": hooks(*_OF_BOTH, "PostToolUseFailure", "StopFailure")}
        return {".claude/settings.json": _json(claude), ".mcp.json": _json({"mcpServers": {"outrider": server}})}
    if program is Program.codex:
        # Unless it is required, Codex starts its first turn before the server has loaded, and so without the tools.
        settings = {**server, "env_vars": _VARIABLES, "required": True}
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
        return {
            ".codex/hooks.json": _json({"hooks": hooks(*_OF_BOTH, "Interrupt")}),
            ".codex/config.toml": "[mcp_servers.outrider]\n" + "".join(lines),
        }
    if program is Program.gemini:
        events = ("SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "SessionEnd")
        gemini = {"hooks": hooks(*events), "mcpServers": {"outrider": {**server, "env": _SECRETS}}}
        return {".gemini/settings.json": _json(gemini)}
    return {"opencode.json": _json({"mcp": {"outrider": {"type": "local", "command": [*start, "mcp"]}}})}


def _json(settings: dict[str, Any]) -> str:
    return json.dumps(settings, indent=2) + "\n"
