"""Each program finishes a healthy job, is stopped at its budget, and is stopped in a loop, with no config."""

import itertools
import shlex

import pytest

from tests.adapters.provider import Bill
from tests.agents.programs import CODEX_EXEC, CODEX_FLAGS, JOB, PROGRAMS

pytestmark = pytest.mark.integration

WITH_TOOLS = [name for name, program in PROGRAMS.items() if program.shell]
# At gpt-4o's 2.50 and 10 dollars for a million tokens.
BILL = Bill(2_000, 3_000, 35_000, model="gpt-4o-2024-08-06")
EDIT = "notes.txt\n```\n<<<<<<< SEARCH\n{}=======\nfixed\n>>>>>>> REPLACE\n```"


def working(program, commands):
    """Only a request with tools is the agent's own. The rest ask for a title."""
    commands = iter(commands)

    def script(request):
        if not request.body.get("tools"):
            return "A title"
        return program.shell(command) if (command := next(commands, None)) else program.ending()

    return script


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_healthy_job_is_finished_and_charged_its_bill(run, sidecar, provider, checkout, name):
    program, provider.bill = PROGRAMS[name], BILL
    commands = ["echo broken > notes.txt; ls", "cat notes.txt", "echo fixed > notes.txt; wc notes.txt"]
    provider.script = working(program, commands) if program.shell else lambda request: EDIT.format("")
    result = run(program.command, "--max-cost", "5")
    (status,) = sidecar.tasks()
    assert (result.returncode, (checkout / "notes.txt").read_text()) == (0, "fixed\n")
    assert (status.state, status.stops, status.estimated_tokens) == ("done", (), 0)
    assert status.spent.cost_micros == len(provider.ledger) * BILL.micros
    results = [
        it for it in sidecar.task(status.id).trace() if it.kind == "tool_result" and it.details["to"] != "prompt"
    ]
    assert len(results) == (len(commands) if program.shell else 0)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_job_is_stopped_at_its_budget(run, sidecar, provider, checkout, name):
    program, provider.bill = PROGRAMS[name], BILL
    if program.shell:
        provider.script, most = working(program, (f"seq {n}00 {n}09" for n in itertools.count(1))), "0.25"
    else:  # an edit that does not apply is asked for again
        (checkout / "notes.txt").write_text("broken\n")
        provider.script, most = lambda request: EDIT.format(f"missing {len(provider.requests)}\n"), "0.08"
    result = run([*program.command, *([] if program.shell else ["notes.txt"])], "--max-cost", most)
    (status,) = sidecar.tasks()
    assert (result.returncode, "stopped (cost_limit)" in result.stderr, "retrying" in result.stderr[-400:]) == (
        75,
        True,
        False,
    )
    assert 0 < status.spent.cost_micros == len(provider.ledger) * BILL.micros


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_a_loop_is_warned_of_and_then_stopped(run, provider, name):
    program = PROGRAMS[name]
    provider.script = working(program, ["cat missing.txt"] * 20)
    result = run(program.command)
    assert (result.returncode, "stopped (repeat)" in result.stderr, "retrying" in result.stderr[-400:]) == (
        75,
        True,
        False,
    )
    asked = [request for request in provider.requests if request.body.get("tools")]
    assert (len(asked) <= 4, "[Outrider]" in asked[-1].text) == (True, True)


@pytest.mark.parametrize(
    "command",
    [
        ["codex", *CODEX_EXEC, *CODEX_FLAGS, JOB],
        ["sh", "-c", shlex.join(["codex", *CODEX_FLAGS, *CODEX_EXEC, JOB])],
        ["sh", "-c", shlex.join(["codex", *CODEX_EXEC, *CODEX_FLAGS, JOB])],
    ],
    ids=["settings last", "from a script", "from a script, settings last"],
)
def test_codex_is_guarded_however_it_is_started(run, provider, command):
    result = run(command)
    assert (result.returncode, "outrider: 1 call," in result.stderr, len(provider.ledger)) == (0, True, 1)
