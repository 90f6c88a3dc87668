import os
import pty
import re
import signal
import subprocess
import sys

import psutil
import pytest

from outrider import Client
from outrider_server.errors import StartupError
from outrider_server.run.pointing import pointed
from tests.adapters.contract import looping
from tests.adapters.processes import ROOT
from tests.adapters.provider import Bill
from tests.server.proxy.callers import free_address

# Each starts several processes, so `.ci/steps/faults.sh` runs them.
pytestmark = pytest.mark.integration

AGENT = """
import os, sys, time
from tests.server.proxy.callers import Caller
base = os.environ["OPENAI_BASE_URL"].removesuffix("/openai/v1")
"""


@pytest.fixture
def variables(provider, proxy, space, tmp_path):
    upstreams = {"OPENAI_BASE_URL": f"{provider.url}/v1", "ANTHROPIC_BASE_URL": provider.url}
    own = {"OUTRIDER_ADDRESS": proxy.address, "OUTRIDER_SPACE": space, "HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    return {"PATH": os.defpath, **upstreams, **own}


def command_for(source, *flags):
    return [sys.executable, "-m", "outrider_server", "run", *flags, "--", sys.executable, "-u", "-c", AGENT + source]


@pytest.fixture
def run(variables):
    def one(source, *flags, **options):
        return subprocess.run(
            command_for(source, *flags), env=variables, capture_output=True, text=True, timeout=60, **options
        )

    return one


def test_a_healthy_command_keeps_its_input_output_and_status(run, sidecar, provider):
    provider.bill = Bill(1_000, 100, model="big")
    source = "print(input(), Caller(base).run()[1], Caller(base, 'messages').run()[1]); sys.exit(3)"
    result = run(source, "--max-cost", "0.5", "--label", "team=web", input="typed\n")
    (status,) = sidecar.tasks()
    assert (result.returncode, result.stdout) == (3, "typed It is done. It is done.\n")
    summary = "2 calls, 2,200 tokens, cost 0.009 USD of 0.50 USD"
    assert result.stderr == f"outrider: {summary}; see `outrider trace {status.id}`\n"
    assert (status.state, status.labels, status.limits.cost_micros) == ("done", {"team": "web"}, 500_000)


@pytest.mark.parametrize("streams", [False, True])
def test_a_loop_ends_in_75_and_can_go_on_in_the_same_task(run, sidecar, provider, streams):
    provider.script = looping
    result = run(f"Caller(base, fields={{'stream': {streams}}}).run(most=3)", "--task", "job")
    assert (result.returncode, result.stderr.count("stopped (")) == (75, 1)
    assert "stopped (repeat)" in result.stderr
    sidecar.escalations()[0].resume()
    provider.script = lambda request: "Done."
    result = run("Caller(base).run()", "--task", "job", "--max-tokens", "1")
    assert (result.returncode, "keeps its limits" in result.stderr, "stopped" in result.stderr) == (0, True, False)
    assert sidecar.task("job").status().state == "running"


def test_shadow_mode_stops_nothing_and_says_what_it_would_have(run):
    result = run("sys.exit(Caller(base).post().is_error)", "--shadow", "--max-tokens", "1")
    assert (result.returncode, "would have stopped (token_limit)" in result.stderr) == (0, True)


def test_a_command_that_made_no_call_is_not_taken_for_a_guarded_one(run):
    result = run("")
    assert (result.returncode, "NOTHING WAS GUARDED" in result.stderr) == (0, True)


def test_a_command_that_goes_on_retrying_is_ended_with_its_children(run):
    source = """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(subprocess.Popen(["sleep", "100"]).pid)
while Caller(base).post().is_error:
    time.sleep(0.1)
"""
    result = run(source, "--max-tokens", "1")
    assert (result.returncode, "went on retrying" in result.stderr, "token_limit" in result.stderr) == (75, True, True)
    pid = int(result.stdout)
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_is_passed_on(variables, number):
    source = f"import signal; signal.signal({number}, signal.SIG_DFL); print(); time.sleep(60)"
    with subprocess.Popen(
        command_for(source), env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert (process.wait(30), b"0 calls" in process.stderr.read()) == (128 + number, True)


def test_the_command_has_the_terminal_and_gets_one_signal_for_one_ctrl_c(variables):
    source = """
import signal
got = []
signal.signal(signal.SIGINT, lambda *_: got.append(1))
print("ready", os.tcgetpgrp(0) == os.getpgrp())
while not got:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(10 + len(got))
"""
    ours, theirs = pty.openpty()
    attach = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", attach, *command_for(source)], env=variables, stdin=theirs) as process:
        shown = b""
        while b"\n" not in shown:
            shown += os.read(ours, 100)
        os.write(ours, b"\x03")
        assert (shown, process.wait(30)) == (b"ready True\r\n", 11)


def test_with_no_sidecar_two_runs_start_one_that_later_commands_find(variables, tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    variables["OUTRIDER_ADDRESS"] = address = free_address()
    command = command_for("Caller(base, fields={'model': 'gpt-5'}).run()", "--max-cost", "5")
    runs = [subprocess.Popen(command, env=variables, cwd=checkout, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(run.communicate(timeout=90)[1] for run in runs)
    (pid,) = map(int, re.findall(r"`kill (\d+)`", said))
    try:
        assert [run.returncode for run in runs] == [0, 0], said
        assert [it.spent.cost_micros > 0 for it in Client(address, variables["OUTRIDER_SPACE"]).tasks()] == [True, True]
        assert (list(checkout.iterdir()), len(list(tmp_path.glob(".local/state/outrider/*.db")))) == ([], 1)
    finally:
        os.kill(pid, signal.SIGTERM)


def test_calls_are_refused_while_the_sidecar_is_away(variables, own, provider):
    sidecar = own()
    variables["OUTRIDER_ADDRESS"] = sidecar.process.address
    source = "print(); input(); print(Caller(base).post().status_code)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command_for(source), env=variables, text=True, **pipes) as process:
        process.stdout.readline()
        sidecar.process.stop()
        shown, said = process.communicate("\n", timeout=60)
    assert (shown, provider.requests, "totals cannot be read" in said) == ("503\n", [], True)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--max-cost", "5,50", "--", "true"], 1, "whole units"),
        (["--max-cost", "nan", "--", "true"], 1, "whole units"),
        (["--", "no-such-program"], 127, "there is no command"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["sh", "-c", "exit 7", "--task"], 7, "0 calls"),
    ],
)
def test_mistakes_are_named(variables, arguments, status, cause):
    result = subprocess.run(
        [sys.executable, "-m", "outrider_server", "run", *arguments], env=variables, capture_output=True, text=True
    )
    assert (result.returncode, cause in result.stderr) == (status, True), result.stderr


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("/opt/codex exec fix", "/opt/codex -c URL exec fix"),
        ("npx -y @openai/codex@1 exec fix", "npx -y @openai/codex@1 -c URL exec fix"),
        ("aider codex", "aider codex"),
    ],
)
def test_codex_is_given_the_address_as_a_flag(tmp_path, given, expected):
    words, _ = pointed(given.split(), {"PATH": ""}, "http://p", tmp_path)
    assert " ".join(words) == expected.replace("URL", 'openai_base_url="http://p/openai/v1"')


def test_a_codex_that_is_sent_past_the_proxy_is_not_started(tmp_path):
    with pytest.raises(StartupError, match="OPENAI_BASE_URL"):
        pointed(["codex", "exec", "-c", 'openai_base_url="http://x"'], {}, "http://p", tmp_path)


def test_a_command_that_takes_its_stop_may_finish_its_work(run):
    result = run("[Caller(base).post() for _ in range(3)]; time.sleep(5.5); print('saved')", "--max-tokens", "1")
    assert (result.returncode, result.stdout, "--add-tokens" in result.stderr) == (75, "saved\n", True)


def test_a_stopped_sub_agent_can_still_be_resolved(run, sidecar, provider):
    provider.script = looping
    helper = {"x-opencode-session-id": "helper", "x-opencode-parent-session-id": "main"}
    result = run(f"Caller(base, headers={helper}).run(); Caller(base).post()")
    (escalation,) = sidecar.escalations()
    assert (result.returncode, f"outrider resolve {escalation.task}`" in result.stderr) == (0, True)


def test_a_task_that_stays_in_shadow_mode_says_so(run, sidecar):
    sidecar.open_task("job", shadow=True)
    assert "NOTHING WILL BE STOPPED" in run("Caller(base).post()", "--task", "job").stderr
