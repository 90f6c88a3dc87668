import asyncio

import pytest

from outrider import AccessDenied, AsyncClient, BudgetExceeded, Client, InvalidCall, Refused
from tests.server.api.team import secret
from tests.support import run_cli


def test_an_ordinary_program_runs_on_an_agent_token(holder_of):
    holder_of("boss").open_task("t")
    sidecar = holder_of("anyone")
    task = sidecar.task("t")
    coder, qa = task.agent("coder"), task.agent("qa")
    sidecar.board.put("shared", 1)
    with coder.lock("draft"):
        coder.board.put("draft", "v1")
    coder.reserve(tokens=800).settle(tokens=640)
    task.child("search", inputs={"query": "login"}).finish()
    assert coder.send("qa", "Please review the draft.", tokens=0).allowed
    qa.receive(wait=5)[0].ack()
    task.finish()
    assert (task.status().state, task.status().tokens_spent) == ("done", 640)


async def test_a_worker_runs_on_an_agent_token_and_cannot_skip_its_workflow(guarded, space, holder_of):
    task = holder_of("boss").start()
    async with AsyncClient(guarded.address, space, token=secret("coder")) as sidecar:
        with pytest.raises(AccessDenied, match="finish a workflow's task"):
            await sidecar.task(task.id).finish()
        sidecar.worker("coder")(lambda step: step.done({"ok": True}))
        workers = asyncio.create_task(sidecar.run_workers())
        assert await sidecar.task(task.id).result(wait=20) == {"ok": True}
        sidecar.drain()
        await workers


async def test_a_worker_under_a_name_that_is_not_its_own_stops_with_the_cause(guarded, space):
    async with AsyncClient(guarded.address, space, token=secret("coder")) as sidecar:
        sidecar.worker("qa")(lambda step: step.done())
        with pytest.raises(AccessDenied, match="may not act as agent 'qa'"):
            await sidecar.run_workers()


async def test_a_forbidden_call_fails_no_other_in_its_batch(guarded, space, holder_of):
    holder_of("boss").open_task("t")
    async with AsyncClient(guarded.address, space, token=secret("coder")) as sidecar:
        puts = (sidecar.task("t").agent(name).board.put(name, 1) for name in ("qa", "coder"))
        outcomes = await asyncio.gather(*puts, sidecar.open_task(), sidecar.board.put("k", 1), return_exceptions=True)
        assert [isinstance(outcome, AccessDenied) for outcome in outcomes] == [True, False, True, False]
        assert await sidecar.task("t").board.get("qa") is None


async def test_a_missing_token_is_reported_at_once_on_every_call(guarded):
    async with AsyncClient(guarded.address, token="", timeout=600) as sidecar:
        for size in (1, 1_000_000) * 5:  # the stream may be refused before, while or after it is written to
            with pytest.raises(AccessDenied, match="needs a token"):
                await sidecar.board.put("k", bytes(size))
    with Client(guarded.address, token=secret("stranger"), timeout=600) as sidecar, pytest.raises(AccessDenied):
        sidecar.board.get("k")


def test_a_token_that_is_no_header_is_refused_unquoted():
    with pytest.raises(InvalidCall) as error:
        Client(token="hunter2\r\nx-other: 1")
    assert "hunter2" not in str(error.value)


def test_a_child_is_no_way_round_limits_or_escalations(holder_of):
    holder_of("boss").open_task("t", max_tokens=10)
    task = holder_of("coder").task("t")
    for options in ({"profile": "lax"}, {"labels": {"outrider.arbiter_for": "t"}}):
        with pytest.raises(AccessDenied):
            task.child(**options)
    child = task.child(profile="small", max_tokens=10**6, max_turns=0)
    with pytest.raises(BudgetExceeded):
        child.agent("coder").reserve(11)
    assert not child.agent("coder").send("qa", "hello").allowed
    for end in (child.finish, child.cancel, task.finish, task.cancel):
        with pytest.raises(AccessDenied, match="while it is suspended"):
            end()


def test_an_arbiter_resolves_only_its_own_within_its_allowance(holder_of):
    task = holder_of("boss").open_task("t", max_turns=0)
    task.agent("coder").send("qa", "hello")
    judge = holder_of("judge")
    for attempt in (judge.escalations, judge.task("t").cancel, judge.task("t").raise_limits, judge.open_task):
        with pytest.raises(AccessDenied):
            attempt()
    decision = {"task": "t", "action": "ACTION_CANCEL"}
    with pytest.raises(AccessDenied, match="without naming its agent"):
        judge._transport.call("resolve", decision)
    with pytest.raises(Refused, match="not with arbiter"):
        judge._transport.call("resolve", {**decision, "agent": "other_judge"})
    (escalation,) = judge.escalations(arbiter="judge")
    with pytest.raises(Refused, match="allowance"):
        escalation.resume(turns=3)
    escalation.resume(turns=2)
    assert task.status().state == "running"


@pytest.mark.parametrize("which", [["t"], ["--reason", "turn_limit"]], ids=["by id", "by filter"])
def test_an_arbiter_lists_and_resolves_from_the_command_line(guarded, space, holder_of, monkeypatch, which):
    task = holder_of("boss").open_task("t", max_turns=0)
    task.agent("coder").send("qa", "hello")
    monkeypatch.setenv("OUTRIDER_TOKEN", secret("judge"))

    def run(*arguments):
        return run_cli(*arguments, "--address", guarded.address, "--space", space)

    assert "--arbiter NAME" in run("escalations").stderr
    assert run("escalations", "--arbiter", "other_judge").stdout == "no escalations\n"
    assert "t: turn_limit" in run("escalations", "--arbiter", "judge").stdout
    assert "no escalation with arbiter other_judge" in run("resolve", "t", "--arbiter", "other_judge").stderr
    assert "allowance" in run("resolve", *which, "--arbiter", "judge", "--add-turns", 3).stderr
    assert run("resolve", *which, "--arbiter", "judge", "--add-turns", 2).returncode == 0
    assert task.status().state == "running"


@pytest.mark.parametrize("command", [["escalations"], ["resolve", "--state", "suspended", "--add-turns", 99]])
def test_an_empty_arbiter_is_not_taken_for_a_person(guarded, space, holder_of, monkeypatch, command):
    task = holder_of("boss").open_task("t", max_turns=0)
    task.agent("coder").send("qa", "hello")
    monkeypatch.setenv("OUTRIDER_TOKEN", secret("boss"))
    result = run_cli(*command, "--arbiter", "", "--address", guarded.address, "--space", space)
    assert (result.returncode, result.stderr, task.status().state) == (1, "--arbiter is empty\n", "suspended")


def test_commands_take_their_token_from_the_environment(guarded, space, monkeypatch):
    monkeypatch.setenv("OUTRIDER_TOKEN", secret("coder"))
    result = run_cli("pause", "--address", guarded.address, "--space", space)
    message = "token 'coder' (agent) may not call Pause, which needs the role supervisor\n"
    assert result.returncode == 1
    assert result.stderr.endswith(message)
