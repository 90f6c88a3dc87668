import asyncio
import time

import pytest

from outrider import AsyncClient, Client, InvalidCall, Refused
from outrider_server.process import SidecarProcess
from tests.support import eventually

PARTS = ["parser", "cache", "router", "logger", "mailer", "billing", "search", "export", "upload", "themes", "audit"]
FAULTS = [
    "leaks a file handle",
    "never expires entries",
    "drops the query string",
    "prints passwords",
    "sends twice on retry",
    "rounds cents down",
    "ignores accents",
    "omits the header row",
    "accepts empty files",
    "breaks dark mode",
    "loses the user's name",
]
REVIEW = [
    line
    for part, fault in zip(PARTS, FAULTS, strict=True)
    for line in (
        ("coder", "reviewer", f"I have rewritten the {part}:\ndef {part}(request):\n    return run_{part}(request)"),
        ("reviewer", "coder", f"Rejected: the {part} {fault}."),
    )
]


@pytest.fixture(scope="module")
def chained(tmp_path_factory):
    config = tmp_path_factory.mktemp("chained") / "outrider.yaml"
    config.write_text("""
        escalation:
          max_resumes: 1
          chain:
            - {arbiter: judge, allowance: {turns: 6, tokens: 500}}
            - {timeout: 1h}
    """)
    with SidecarProcess(config=config) as process:
        yield process


@pytest.fixture
def sidecar(chained, space):
    with Client(chained.address, space) as client:
        yield client


def suspended(sidecar):
    task = sidecar.open_task(max_turns=0)
    assert task.agent("coder").send("reviewer", "Please review.").reason == "turn_limit"
    return task


def test_when_nobody_answers_the_default_applies_even_across_a_crash(connect):
    sidecar = connect("escalation: {chain: [{timeout: 5s}], default: cancel}")
    task = suspended(sidecar)
    (before,) = sidecar.escalations()
    time.sleep(1)

    sidecar.process.restart()

    (after,) = sidecar.escalations()
    assert (after.id, after.task, after.cause) == (before.id, task, before.cause)
    assert after.expires_in < before.expires_in
    eventually(lambda: task.status().state == "cancelled")
    assert task.trace()[-1].text == "time ran out before a person decided, and the default is to cancel"
    assert sidecar.escalations() == []


def test_an_endless_review_meets_its_turns_and_a_resume_allows_exactly_what_it_adds(sidecar):
    task = sidecar.open_task(max_turns=12)
    task.board.put("spec", "Ship the portal.")

    def play(lines):
        verdicts = [task.agent(sender).send(to, text) for sender, to, text in lines]
        assert {warning.reason for verdict in verdicts for warning in verdict.warnings} == {"turn_limit"}
        return [verdict.reason for verdict in verdicts]

    assert play(REVIEW[:13]) == [None] * 12 + ["turn_limit"]
    assert (task.status().state, task.board.get("spec").value) == ("suspended", "Ship the portal.")
    assert [message.text for message in task.agent("reviewer").receive()] == [line[2] for line in REVIEW[:12:2]]

    sidecar.escalations()[0].resume(turns=6)
    assert play(REVIEW[12:19]) == [None] * 6 + ["turn_limit"]

    (escalation,) = sidecar.escalations()
    with pytest.raises(Refused, match=r"escalation\.max_resumes") as refused:
        escalation.resume(turns=6)
    assert (refused.value.reason, escalation.resumes_left, task.status().state) == ("resume_limit", 0, "suspended")
    escalation.finish("Good enough.")
    assert (task.status().state, task.status().note) == ("done", "finished by a person: Good enough.")


def test_an_arbiter_passes_on_what_is_beyond_its_allowance_and_a_person_decides(sidecar):
    task = suspended(sidecar)
    assert sidecar.escalations(arbiter="someone-else") == []
    (assigned,) = sidecar.escalations(arbiter="judge")
    assigned.allowance_task.agent("judge").charge(tokens=500)

    with pytest.raises(Refused, match="turns is 7, over the limit of 6 set by the arbiter's allowance"):
        assigned.resume(turns=7)
    assigned.pass_on("It needs seven turns.")
    with pytest.raises(Refused, match="not with arbiter 'judge'"):
        assigned.cancel()
    (escalation,) = sidecar.escalations()
    escalation.resume("Keep it short.", turns=7)

    assert (escalation.arbiter, escalation.allowance_task, assigned.allowance_task.status().state) == (
        None,
        None,
        "done",
    )
    assert (task.status().limits.turns, task.status().tokens_spent) == (7, 0)
    for name in ("coder", "reviewer"):
        assert [(mail.sender, mail.text) for mail in task.agent(name).receive()] == [("outrider", "Keep it short.")]
    assert [entry.text for entry in task.trace() if entry.kind in ("escalated", "passed_on", "resolved")] == [
        "handed to arbiter 'judge' for 900 s",
        "passed on by arbiter 'judge': It needs seven turns.",
        "handed to a person for 3600 s",
        "resumed by a person: Keep it short.",
    ]


def test_a_decision_on_an_earlier_escalation_does_not_settle_the_next(sidecar):
    task = suspended(sidecar)
    (old,) = sidecar.escalations()
    old.resume()
    task.agent("coder").send("reviewer", "Please review.")

    with pytest.raises(Refused, match=f"escalation {old.id} is over"):
        old.cancel()

    assert task.status().state == "suspended"


@pytest.mark.parametrize(
    ("decide", "cause"),
    [
        (lambda escalation: escalation.resume(turns=-1), "turns"),
        (lambda escalation: escalation.resume(turn=1), "turn"),
        (lambda escalation: escalation.resume(time=float("nan")), "time"),
        (lambda escalation: escalation.resume(payload={"a": 1}), "no workflow"),
        (lambda escalation: escalation.reroute(""), "to"),
    ],
)
def test_a_malformed_decision_names_its_fault_and_changes_nothing(sidecar, decide, cause):
    suspended(sidecar)
    (escalation,) = sidecar.escalations()

    with pytest.raises(InvalidCall, match=cause):
        decide(escalation)

    assert [(found.id, found.resumes_left) for found in sidecar.escalations()] == [(escalation.id, 1)]


async def test_a_waiting_arbiter_is_woken_and_reroutes_the_task(chained, space):
    async with AsyncClient(chained.address, space) as sidecar:
        task = await sidecar.open_task(max_turns=0)
        waiting = asyncio.create_task(sidecar.escalations(wait=30, arbiter="judge"))
        await asyncio.sleep(0.05)
        await task.agent("coder").send("reviewer", "Please review.")

        (escalation,) = await waiting
        await escalation.reroute("senior", "Take over the review.", turns=2)

        assert [mail.text for mail in await task.agent("senior").receive()] == ["Take over the review."]
        assert [mail.text for mail in await task.agent("coder").receive()] == ["This task has been handed to senior."]
        assert await task.agent("senior").send("coder", "Approved.")
