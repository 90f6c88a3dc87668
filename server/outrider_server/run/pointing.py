"""Pointing a command at the proxy: by variables, and Codex, which ignores those, by a flag."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from outrider_server.errors import StartupError
from outrider_server.frontends.http.proxy.upstreams import url_variables

_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx")
_CODEX = re.compile(r"(?:.*/)?codex(?:\.js|@[^/]*)?")


def pointed(
    command: Sequence[str], variables: Mapping[str, str], base: str, scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. `scratch` is a folder that lasts as long as the command."""
    urls = {"openai": f"{base}/openai/v1", "anthropic": f"{base}/anthropic"}
    env = dict(variables)
    for provider, url in urls.items():
        usual, older = url_variables(provider)
        env |= dict.fromkeys([usual, older] if older in env else [usual], url)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in env):
        exempt = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1")))
        env |= {"no_proxy": exempt, "NO_PROXY": exempt}
    setting = f"openai_base_url={json.dumps(urls['openai'])}"
    words = list(command)
    launchers = len(words) if Path(words[0]).name in _PACKAGE_RUNNERS else 1
    if (place := next((at for at, word in enumerate(words[:launchers]) if _CODEX.fullmatch(word)), None)) is not None:
        if any(re.match("(-c=?|--config=)?openai_base_url *=", word) for word in words):
            raise StartupError("Codex's openai_base_url would lead past the proxy; put that URL in OPENAI_BASE_URL")
        words[place + 1 : place + 1] = ["-c", setting]
    elif codex := shutil.which("codex", path=env.get("PATH")):
        env["PATH"] = f"{_stand_in(codex, setting, scratch)}{os.pathsep}{env.get('PATH', os.defpath)}"
    return words, env


def _stand_in(codex: str, setting: str, scratch: Path) -> Path:
    """For a script that starts Codex."""
    script = scratch / "codex"
    script.write_text(f'#!/bin/sh\nexec {shlex.join([os.path.abspath(codex), "-c", setting])} "$@"\n', encoding="utf-8")
    script.chmod(0o700)
    return scratch
