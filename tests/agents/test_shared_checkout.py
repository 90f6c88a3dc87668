"""Real coding agents in one checkout, with the settings that `outrider setup` prints."""

import json
import subprocess
import threading

import pytest

from tests.adapters.provider import Call
from tests.agents.programs import CODEX_EXEC, CODEX_FLAGS
from tests.support import run_cli

pytestmark = pytest.mark.integration

# Nobody is there to trust the hook with /hooks.
WITH_HOOKS = [*CODEX_EXEC, "--dangerously-bypass-hook-trust"]


def codex(provider):
    """Without `outrider run` nothing points it at the provider, since it ignores OPENAI_BASE_URL."""
    scripted = f'{{name="scripted", base_url="{provider.url}/v1", env_key="OPENAI_API_KEY"}}'
    return ["codex", *CODEX_FLAGS, "-c", f"model_providers.scripted={scripted}", "-c", "model_provider=scripted"]


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "home").mkdir()
    return folder


def set_up(program, folder):
    for path, text in json.loads(run_cli("setup", program, "--json").stdout).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)


def shell(command):
    return Call("exec_command", {"cmd": command})


def rewrite(lines):
    added = "".join(f"+{line}\n" for line in lines)
    return shell(f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: notes.txt\n{added}*** End Patch\nEND")


def last_result(request):
    return str([item for item in request.messages if item.get("type") == "function_call_output"][-1]["output"])


@pytest.mark.parametrize("has_hook", [False, True], ids=["without the hook", "with it"])
def test_two_codex_processes_that_edit_one_file_lose_an_edit_only_without_the_hook(
    provider, variables, checkout, home, has_hook
):
    """Each reads the file, and writes it back with its own line added. The second writes while the first works on."""
    (notes := checkout / "notes.txt").write_text("line-0\n")
    if has_hook:
        set_up("codex", home)
    both_have_read, first_has_written, second_has_tried = threading.Barrier(2), threading.Event(), threading.Event()
    denials, processes = [], {}

    def read():
        request = yield shell("cat notes.txt")
        return [word for word in last_result(request).split() if word.startswith("line-")]

    def first():
        lines = yield from read()
        both_have_read.wait(60)
        yield rewrite([*lines, "line-first"])
        first_has_written.set()
        second_has_tried.wait(60)
        yield "Done."

    def second():
        lines = yield from read()
        both_have_read.wait(60)
        first_has_written.wait(60)
        while "Success" not in (result := last_result((yield rewrite([*lines, "line-second"])))):
            denials.append(result)
            second_has_tried.set()
            processes["first"].wait(60)
            if "Read it again" in result:
                lines = yield from read()
        second_has_tried.set()
        yield "Done."

    models = {"first": first(), "second": second()}

    def script(request):
        model = models["first" if "You are the first" in request.text else "second"]
        return model.send(request) if "function_call_output" in json.dumps(request.messages) else next(model)

    provider.script = script
    for name in models:
        command = [*codex(provider), *WITH_HOOKS, f"You are the {name}"]
        processes[name] = subprocess.Popen(command, env=variables, cwd=checkout, stdin=subprocess.DEVNULL)
    try:
        assert [process.wait(50) for process in processes.values()] == [0, 0]
    finally:
        for process in processes.values():
            process.terminate()

    assert notes.read_text().split() == ["line-0", *["line-first"] * has_hook, "line-second"]
    assert [("is locked by" in it, "has changed" in it) for it in denials] == [(True, False), (False, True)] * has_hook


def test_under_outrider_run_the_hook_joins_its_task_and_nothing_is_counted_twice(run, sidecar, provider, home):
    set_up("codex", home)
    steps, leases = iter([shell("ls"), rewrite(["line"]), "Done."]), []
    provider.script = lambda request: leases.extend(sidecar.board.locks()) or next(steps)
    assert run(["codex", *CODEX_FLAGS, *WITH_HOOKS, "Write a note"]).returncode == 0
    (status,) = sidecar.tasks()
    assert (status.spent.tool_calls, [lease.holder_task for lease in leases], sidecar.board.locks()) == (
        2,
        [status.id],
        [],
    )


@pytest.mark.parametrize("program", ["codex", "opencode"])
def test_a_program_uses_the_mcp_tools(provider, sidecar, variables, checkout, home, program):
    set_up(program, home if program == "codex" else checkout)
    calls = [("board_lock", {"key": "plan"}), ("board_write", {"key": "plan", "value": "mine", "version": 0})]
    holders = []

    def script(request):
        if not request.body.get("tools"):
            return "A title"
        holders.extend(lease.holder for lease in sidecar.board.locks())
        if not calls:
            return "Done."
        name, arguments = calls.pop(0)
        return (
            Call(name, arguments, namespace="mcp__outrider")
            if program == "codex"
            else Call(f"outrider_{name}", arguments)
        )

    provider.script = script
    # Without leave to do anything, so that only the tools' annotations let them through.
    command = (
        [*codex(provider), "exec", "-m", "gpt-5"] if program == "codex" else ["opencode", "run", "-m", "openai/gpt-5"]
    )
    subprocess.run(
        [*command, "Make a plan"], env=variables, cwd=checkout, stdin=subprocess.DEVNULL, timeout=100, check=True
    )
    entry = sidecar.board.get("plan")
    assert (entry.value, {entry.writer}) == ("mine", set(holders))
