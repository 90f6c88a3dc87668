import pytest

from outrider import BudgetExceeded
from tests.support import eventually


def test_one_command_shows_all_that_is_stuck_in_every_space(site):
    assert "Nothing is stuck" in site.run("overview")
    site.client("queue").start(id="unserved")
    assert not site.client("talk").open_task("chatty", max_turns=0).agent("coder").send("qa", "Hello.")
    with pytest.raises(BudgetExceeded):
        site.client("money").open_task("broke", max_cost_micros=5).agent("coder").charge(input_tokens=9, model="small")
    site.client("cust-1").open_task().agent("coder").charge(input_tokens=900, model="big")
    site.client("held").pause(note="incident")
    task = site.client("mail").open_task("deaf")
    task.agent("coder").send("qa", "Hello.")
    task.agent("qa").receive(ack_timeout=0.01)
    eventually(task.dead_letters)

    assert [(it["kind"], it["space"], it["task"]) for it in site.json("overview")] == [
        ("escalation", "talk", "chatty"),
        ("no_worker", "queue", "unserved"),
        ("budget", "cust-1", ""),
        ("budget", "money", "broke"),
        ("pause", "held", ""),
        ("dead_letters", "mail", "deaf"),
    ]
    assert site.json("spaces") == ["cust-1", "default", "held", "mail", "money", "queue", "talk"]


def test_a_look_at_a_mailbox_delivers_nothing_and_a_send_to_an_unknown_name_warns(site):
    task = site.client().open_task("job")
    coder, reviewer = task.agent("coder"), task.agent("reviewer")
    reviewer.receive()
    known, mistyped = coder.send("reviewer", "Please look."), coder.send("reveiwer", "Are you there?")
    assert (known.unknown_recipient, known.warnings) == (False, ())
    assert mistyped.allowed
    assert mistyped.unknown_recipient
    assert "'reviewer'" in mistyped.warnings[0].message
    assert [(it["text"], it["state"]) for it in site.json("mail", "job", "reviewer")] == [("Please look.", "queued")]
    assert [message.deliveries for message in reviewer.receive()] == [1]
