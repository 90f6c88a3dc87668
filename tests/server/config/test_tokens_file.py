import asyncio
import json
import re
import signal
from pathlib import Path

import pytest

from outrider import AccessDenied, AsyncClient
from outrider_core.patterns import matches
from outrider_server.api.auth import Role
from outrider_server.config import ConfigError, tokens
from tests.support import eventually

SECRET = "s3cr3t-0123456789abcdef"
GOOD = f"name: a, secret: {SECRET}, role: agent, spaces: x, agents: y"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (GOOD.replace("role: agent", f"role: {SECRET}"), "the role must be one of"),
        (GOOD.replace("secret:", "secret_env:"), "environment variable named here is not set"),
        (GOOD.replace("secret:", "sha256:"), "64 hexadecimal digits"),
        (GOOD.replace("secret: ", "secret:"), "unknown key"),
        (GOOD.replace("secret: ", "secret: *"), "not valid YAML"),
        (GOOD.replace("secret: ", "secret: !"), "not valid YAML"),
        (GOOD.replace(SECRET, f"[{SECRET}]"), "secret must be text"),
        (GOOD.replace(SECRET, "s3cr3t"), "at least 16 characters"),
        (GOOD.replace(", agents: y", ""), "needs the key 'agents'"),
        (f"{GOOD}, sha256: 00", "exactly one of"),
        (f"{GOOD}}}, {{{GOOD}", "an earlier token has this name"),
        (f"{GOOD}}}, {{{GOOD.replace('name: a', 'name: b')}", "the same secret"),
    ],
)
def test_a_mistake_is_located_and_never_quoted(tmp_path, entry, cause):
    (path := tmp_path / "tokens.yaml").write_text(f"tokens:\n  [{{{entry}}}]\n")
    with pytest.raises(ConfigError) as error:
        tokens.load(path)
    (problem,) = error.value.problems
    assert (problem.file, problem.line) == (str(path), 2)
    assert cause in problem.cause
    assert "s3cr3t" not in problem.cause


def test_the_manuals_file_loads(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/access.md").read_text()
    (path := tmp_path / "tokens.yaml").write_text(re.findall("```yaml\n(.*?)```", page, re.DOTALL)[0])
    monkeypatch.setenv("APP_TOKEN", SECRET)
    monkeypatch.setenv("TEAM_TOKEN", SECRET[::-1])
    assert [grant.role for grant in tokens.load(path).values()] == [Role.supervisor, Role.agent, Role.arbiter]


def test_only_a_star_is_special_in_a_pattern():
    names = ["a?[b]-1", "ax[b]-1", "a?b-1", "A?[b]-1"]
    assert [matches(name, ["a?[b]-*"]) for name in names] == [True, False, False, False]


async def test_a_bad_file_changes_nothing_and_a_revoked_token_stops_at_once(serve, tmp_path):
    boss = f"{{name: boss, secret: {SECRET[::-1]}, role: supervisor, spaces: x}}"
    (path := tmp_path / "tokens.yaml").write_text(f"tokens: [{boss}, {{{GOOD}}}]")
    with (log := tmp_path / "log").open("wb") as stream:
        process = serve(log=stream, flags=["--tokens", path, "--log-format", "json"])

    async def reload(text, logged):
        path.write_text(text)
        process.process.send_signal(signal.SIGHUP)
        await asyncio.to_thread(eventually, lambda: logged in log.read_text(), 60)

    async with (
        AsyncClient(process.address, "x", token=SECRET) as sidecar,
        AsyncClient(process.address, "x", token=SECRET[::-1]) as supervisor,
    ):
        task = await supervisor.open_task()
        waiting = asyncio.create_task(sidecar.task(task.id).agent("y").receive(wait=100))
        await sidecar.board.put("opens the stream", 1)
        await reload(f"tokens: [{SECRET}]", "the old tokens file stays")
        await sidecar.board.put("still works", 1)
        await reload(f"tokens: [{boss}]", f'"reloaded {path}')
        with pytest.raises(AccessDenied, match="revoked"):
            await sidecar.board.put("no longer", 1)
        await task.agent("boss").send("y", "not for a revoked token")
        with pytest.raises(AccessDenied, match="revoked"):
            await waiting
    assert {json.loads(line)["level"] for line in log.read_text().splitlines()} == {"info", "error"}
    assert "s3cr3t" not in log.read_text()
