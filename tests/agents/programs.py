"""How to start each program, and how a scripted model has it run a shell command or finish."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.adapters.provider import Call

HERE = Path(__file__).parent
INSTALLED = HERE.parents[1] / ".agents"
JOB = "fix the failing test"
QUIET = {
    **{
        f"OPENCODE_DISABLE_{it}": "true"
        for it in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
    },
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "npm_config_offline": "true",
    "NODE_PATH": str(INSTALLED / "node_modules"),
}
_CODEX_SETTINGS = (
    "analytics.enabled=false",
    "check_for_update_on_startup=false",
    "features.plugins=false",
    "features.apps=false",
)
CODEX_FLAGS = [word for setting in _CODEX_SETTINGS for word in ("-c", setting)]
CODEX_EXEC = ["exec", "-m", "gpt-5", "--dangerously-bypass-approvals-and-sandbox"]


class Program(NamedTuple):
    command: list
    shell: Callable[[str], Call] | None
    ending: Callable[[], object] = lambda: "It is fixed."


def _bash(command):
    return Call("bash", {"command": command, "description": "A step"})


def _mini(model):
    command = [INSTALLED / "mini/bin/mini", "-y", "--exit-immediately", "-m", model, "-t", JOB]
    return Program(command, _bash, lambda: _bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"))


def _library(language, api):
    start = (
        ["node", HERE / "library.cjs"] if language == "node" else [INSTALLED / "mini/bin/python", HERE / "library.py"]
    )
    return Program([*start, api], _bash)


_AIDER_FLAGS = ["--yes-always", "--no-git", "--no-check-update", "--no-analytics", "--no-show-release-notes"]
PROGRAMS = {
    "codex": Program(["codex", *CODEX_FLAGS, *CODEX_EXEC, JOB], lambda command: Call("exec_command", {"cmd": command})),
    "opencode-openai": Program(["opencode", "run", "-m", "openai/gpt-5", JOB], _bash),
    "opencode-anthropic": Program(["opencode", "run", "-m", "anthropic/claude-sonnet-4-5", JOB], _bash),
    "mini-openai": _mini("openai/gpt-4o"),
    "mini-anthropic": _mini("anthropic/claude-sonnet-4-5"),
    "aider": Program([INSTALLED / "aider/bin/aider", "--model", "openai/gpt-4o", *_AIDER_FLAGS, "-m", JOB], None),
    **{
        f"{language}-{api}": _library(language, api)
        for language in ("python", "node")
        for api in ("chat", "responses", "messages")
    },
}
