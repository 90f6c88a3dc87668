import uuid
from itertools import cycle, islice

import pytest

from tests.core.harness import Harness
from tests.support import PLENTY

OBJECTION = "Rejected: the timeout in settings.yaml must be 60."
THANKS = [
    "Thanks!",
    "You're welcome.",
    "Much appreciated.",
    "Any time!",
    "Great working with you.",
    "Likewise, cheers.",
    "Thank you again.",
    "No problem at all.",
    "Got it, thanks.",
    "Sounds good.",
    "Have a great day!",
    "You too, goodbye.",
]
USEFUL = ["The login fix is on the branch.", "I ran the suite and merged it."]


def patch(comment):
    lines = [f"+    field_{number} = load(config, 'field_{number}', strict=True)" for number in range(38)]
    return "\n".join(["def build(config):", f"+    # {comment}", *lines])


def use(agent, tool, arguments, result):
    """The verdict that refused the call or its result, or else the result's."""
    verdict = agent.tool_call(tool, arguments)
    return agent.tool_result(tool, result) if verdict.allowed else verdict


def until_refused(verdicts):
    seen = []
    for verdict in verdicts:
        seen.append(verdict)
        if not verdict.allowed:
            return seen
    pytest.fail(f"all {len(seen)} were allowed")


def take_turns(task, texts, names=("ann", "bob")):
    for text, (sender, recipient) in zip(texts, cycle([names, names[::-1]]), strict=False):
        yield task.agent(sender).send(recipient, text)


def test_alternating_between_two_calls_is_stopped_as_a_cycle_of_two(sidecar):
    task = sidecar.open_task(**PLENTY)
    agent = task.agent("coder")
    lap = [("read", {"path": "app.py"}, "def main(): pass"), ("list", {"path": "src"}, "app.py util.py")]

    verdicts = until_refused(use(agent, *step) for step in islice(cycle(lap), 20))

    (escalation,) = sidecar.escalations()
    assert len(verdicts) <= 8
    assert task.status().state == "suspended"
    assert (escalation.reason, escalation.evidence.period, escalation.evidence.agents) == ("cycle", 2, ("coder",))
    assert {"read", "list"} <= {excerpt.recipient for excerpt in escalation.evidence.excerpts}
    assert "warning" in [entry.kind for entry in task.trace()]


def test_fresh_receipts_are_not_progress_and_trying_again_stays_refused(sidecar):
    agent = sidecar.open_task(**PLENTY).agent("announcer")

    def post(number):
        receipt = {"ok": True, "receipt": str(uuid.UUID(int=7**45 + number)), "at": f"2026-03-01T09:00:{number:02}Z"}
        return use(agent, "post", {"text": "The office is closed on Friday."}, receipt)

    verdicts = until_refused(map(post, range(30)))

    assert len(verdicts) <= 6
    assert verdicts[-1].reason == "repeat"
    assert [post(number).reason for number in range(3)] == ["task_suspended"] * 3


def test_thanks_all_round_are_stopped_after_a_warning(sidecar):
    verdicts = until_refused(take_turns(sidecar.open_task(**PLENTY), USEFUL + THANKS))

    assert len(verdicts) - len(USEFUL) <= 6
    assert verdicts[-1].reason == "polite_echo"
    assert [warning.reason for warning in verdicts[-2].warnings] == ["polite_echo"]
    assert verdicts[-2].advice


def test_thanks_that_go_on_to_report_a_new_bug_pass(sidecar):
    texts = [*USEFUL, *THANKS[:4], "Thanks! One more thing: the export crashes on empty files."]

    assert all(take_turns(sidecar.open_task(**PLENTY), texts))


def test_the_same_objection_to_a_changed_comment_goes_to_the_arbiter_with_the_drafts(connect):
    sidecar = connect("escalation: {chain: [{arbiter: judge}]}")
    task = sidecar.open_task(**PLENTY)
    texts = [text for number in range(6) for text in (patch(f"revision {number}"), OBJECTION)]

    verdicts = until_refused(take_turns(task, texts, ("coder", "reviewer")))

    (escalation,) = sidecar.escalations(arbiter="judge")
    excerpts = escalation.evidence.excerpts
    assert len(verdicts) <= 8
    assert (escalation.task, escalation.reason, task.status().state) == (task, "ping_pong", "suspended")
    assert {excerpt.text for excerpt in excerpts if excerpt.sender == "reviewer"} == {OBJECTION}
    assert all(f"# revision {number}" in str(escalation.evidence) for number in (1, 2))


def test_a_cycle_round_three_agents_is_stopped(sidecar):
    task = sidecar.open_task(**PLENTY)
    lap = [
        ("sales", "billing", "This refund is for billing to handle."),
        ("billing", "support", "Support has to confirm the return first."),
        ("support", "sales", "Only sales can look up that order."),
    ]

    verdicts = until_refused(task.agent(sender).send(to, text) for sender, to, text in lap * 5)

    assert (verdicts[-1].reason, verdicts[-1].evidence.period) == ("cycle", 3)
    assert set(verdicts[-1].evidence.agents) == {"sales", "billing", "support"}


def test_the_callers_vectors_catch_what_shares_no_words(sidecar):
    texts = ["Where is my parcel?", "Any news about the delivery?", "Has that shipment turned up yet?"]
    plain, embedding = (sidecar.open_task(**PLENTY).agent("customer") for _ in range(2))

    assert all(plain.send("shop", text) for text in texts)
    verdicts = [embedding.send("shop", text, vector=[1, 0.01 * place, 0]) for place, text in enumerate(texts)]
    assert [verdict.reason for verdict in verdicts] == [None, None, "near_repeat"]


def chat(texts):
    pairs = cycle([("ann", "bob"), ("bob", "ann")])
    return [{"agent": sender, "to": to, "text": text} for text, (sender, to) in zip(texts, pairs, strict=False)]


def tools(steps):
    return [
        {"agent": "ann", "to": "shell", "text": text, "kind": kind}
        for step in steps
        for text, kind in zip(step, ("KIND_TOOL_CALL", "KIND_TOOL_RESULT"), strict=True)
    ]


LOOPS = {
    "repeat": tools([("make deploy", "Error: no access")] * 6),
    "cycle": tools([("cat app.py", "def main(): pass"), ("ls src", "app.py util.py")] * 6),
    "polite_echo": chat(USEFUL + THANKS),
    "ping_pong": chat(text for number in range(6) for text in (patch(f"revision {number}"), OBJECTION)),
    "near_repeat": [
        {"agent": "ann", "to": "bob", "text": f"{opening} send me the quarterly sales report for the northern region"}
        for opening in ("Please", "Could you", "Would you just", "Can you please", "Do")
    ],
}


def test_loops_half_done_before_a_kill_are_stopped_at_the_same_message_after_it(connect):
    sidecar = connect()

    def send(task, message):
        agent, to, text = task.agent(message["agent"]), message["to"], message["text"]
        by_kind = {"KIND_TOOL_CALL": agent.tool_call, "KIND_TOOL_RESULT": agent.tool_result}
        return by_kind.get(message.get("kind"), agent.send)(to, text)

    expected, interrupted = {}, {}
    for reason, script in LOOPS.items():
        unbroken, task = sidecar.open_task(**PLENTY), sidecar.open_task(**PLENTY)
        expected[reason] = [verdict.reason for verdict in until_refused(send(unbroken, line) for line in script)]
        interrupted[reason] = task, [send(task, line).reason for line in script[: (len(expected[reason]) + 1) // 2]]

    sidecar.process.restart()

    for reason, (task, before) in interrupted.items():
        after = until_refused(send(task, line) for line in LOOPS[reason][len(before) :])
        assert before + [verdict.reason for verdict in after] == expected[reason]
        assert after[-1].reason == reason


@pytest.mark.parametrize("recover", [Harness.replayed, Harness.restored])
@pytest.mark.parametrize("reason", LOOPS)
def test_recovery_at_any_message_changes_no_verdict(reason, recover):
    def verdicts(recover_at):
        harness = Harness()
        harness.open_task(name="loop", limits={"tokens": 10**9, "turns": 10**6})
        for place, line in enumerate(LOOPS[reason]):
            if place == recover_at:
                harness.space = recover(harness)
            response = harness.send(task="loop", **line)
            yield response.refusal, list(response.warnings)
            if not response.allowed:
                return

    expected = list(verdicts(None))

    assert expected[-1][0].evidence.excerpts
    for place in range(len(expected)):
        assert list(verdicts(place)) == expected
