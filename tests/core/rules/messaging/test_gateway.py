import pytest

from outrider.v1 import common_pb2 as common
from outrider.v1 import gateway_pb2 as pb
from outrider.v1 import tasks_pb2
from outrider_core.settings import Limits, Profile, Settings
from tests.core.harness import Harness

TEAM = {"team": ("a", "b", "c")}


def opened(profile=None, **settings):
    space = Harness(Settings(profiles={"default": Profile(**{"max_turns": None, **(profile or {})})}, **settings))
    space.open_task(name="t")
    return space


def send(space, to="b", sender="a", **fields):
    text = f"Invoice {space.space.world.revision} is ready."
    return space.send(**{"task": "t", "agent": sender, "to": to, "text": text, **fields})


def inbox(space, agent, **fields):
    return space.receive(task="t", agent=agent, **fields).messages


def state(space):
    return space.get_task(task="t").status.state


@pytest.mark.parametrize(
    ("profile", "fields", "reason"),
    [
        ({"max_turns": 1}, {}, common.REASON_TURN_LIMIT),
        ({"max_tokens": 15}, {"tokens": 10}, common.REASON_TOKEN_LIMIT),
        ({"max_tool_calls": 1}, {"kind": pb.KIND_TOOL_CALL}, common.REASON_TOOL_CALL_LIMIT),
    ],
)
def test_a_send_past_a_limit_suspends_the_task_and_is_charged_nothing(profile, fields, reason):
    space = opened(profile)
    first, second = send(space, **fields), send(space, **fields)
    assert (first.allowed, second.refusal.reason) == (True, reason)
    assert (state(space), second.remaining) == (tasks_pb2.TASK_STATE_SUSPENDED, first.remaining)


def test_room_held_by_others_refuses_a_send_without_suspending():
    space = opened({"max_tokens": 100})
    space.reserve(task="t", tokens=100)
    assert send(space).refusal.reason == common.REASON_HELD
    assert send(space, tokens=0).allowed


def test_near_a_limit_the_verdict_advises_wrapping_up():
    space = opened({"max_tokens": 100})
    assert not send(space, tokens=79).advice
    verdict = send(space, tokens=1)
    assert (verdict.allowed, verdict.warnings[0].limit.name) == (True, "max_tokens")
    assert "20 of 100 tokens are left" in verdict.advice


def test_listed_pairs_are_one_way_and_a_group_needs_every_member():
    space = opened(talk=frozenset({("a", "b")}), groups=TEAM, agents=frozenset("abc"))
    assert send(space).allowed
    assert send(space, "a", "b").refusal.reason == common.REASON_TALK
    assert send(space, "team").refusal.reason == common.REASON_TALK
    assert send(space, "nobody").refusal.reason == common.REASON_UNKNOWN_RECIPIENT
    assert len(inbox(space, "b")) == 1


def test_supervisor_only_diverts_what_it_delivers_and_refuses_what_it_cannot_divert():
    space = opened(talk="supervisor_only", supervisor="boss")
    assert send(space).allowed
    assert send(space, verdict_only=True).refusal.reason == common.REASON_TALK
    assert send(space, "boss", verdict_only=True).allowed
    assert [(message.sender, message.intended_for) for message in inbox(space, "boss")] == [("a", "b")]
    assert send(space, "b", "boss").allowed
    assert [message.sender for message in inbox(space, "b")] == ["boss"]


def test_a_broadcast_takes_one_turn_and_reaches_every_other_member():
    space = opened({"max_turns": 5}, groups=TEAM)
    verdict = send(space, "team")
    assert (len(verdict.message_ids), verdict.remaining.turns) == (2, 4)
    assert [[message.intended_for for message in inbox(space, agent)] for agent in "abc"] == [[], ["team"], ["team"]]


def test_rate_and_fan_out_limits_pass_with_the_minute():
    space = opened({"max_sends_per_minute": 2, "max_fan_out": 1}, groups=TEAM)
    assert send(space).allowed
    space.advance(20)
    assert send(space, "c").refusal.reason == common.REASON_FAN_OUT_LIMIT
    assert send(space, "team").refusal.retry_after == 0
    assert send(space).allowed
    refusal = send(space).refusal
    assert (refusal.reason, refusal.retry_after) == (common.REASON_RATE_LIMIT, 40)
    space.advance(40)
    assert send(space, "c").allowed


def test_a_full_mailbox_refuses_a_whole_broadcast():
    space = opened(groups=TEAM, limits=Limits(mailbox_messages=1))
    send(space, "c")
    assert send(space, "team").refusal.reason == common.REASON_MAILBOX_FULL
    assert not inbox(space, "b")


@pytest.mark.parametrize(
    ("rule", "profile", "settings", "fields"),
    [
        ("turn_limit", {"max_turns": 2}, {}, {}),
        ("token_limit", {"max_tokens": 25}, {}, {"tokens": 10}),
        ("tool_call_limit", {"max_tool_calls": 2}, {}, {"kind": pb.KIND_TOOL_CALL}),
        ("rate_limit", {"max_sends_per_minute": 2}, {}, {}),
        ("fan_out_limit", {"max_fan_out": 1}, {"groups": TEAM}, {"to": "team"}),
        ("talk", {}, {"talk": frozenset()}, {}),
        ("talk", {}, {"talk": "supervisor_only", "supervisor": "boss"}, {}),
        ("repeat", {}, {}, {"text": "Please send me the figures for March."}),
    ],
)
def test_a_shadowed_rule_is_recorded_and_changes_nothing_for_the_model(rule, profile, settings, fields):
    space = opened(profile, shadow=frozenset({rule}), **settings)
    verdicts = [send(space, **fields) for _ in range(3)]
    reason = common.Reason.Value(f"REASON_{rule.upper()}")
    assert [refusal.reason for refusal in verdicts[-1].would_refuse] == [reason]
    assert all(verdict.allowed for verdict in verdicts)
    assert "Wrap up" not in verdicts[-1].advice
    assert [(stop.reason, stop.shadow) for stop in space.get_task(task="t").status.stops] == [(reason, True)]


def test_rules_that_are_not_shadowed_are_still_enforced():
    space = opened({"max_turns": 0, "max_tokens": 5}, shadow=frozenset({"turn_limit"}))
    assert send(space, tokens=6).refusal.reason == common.REASON_TOKEN_LIMIT


def test_a_message_never_acknowledged_becomes_a_dead_letter_that_can_be_sent_again():
    space = opened({"max_deliveries": 2})
    [message_id] = send(space).message_ids
    for deliveries in (1, 2):
        assert [message.deliveries for message in inbox(space, "b")] == [deliveries]
        space.advance(30)
    space.space = space.restored()
    assert not inbox(space, "b")
    assert space.get_message_state(task="t", id=message_id).state == pb.MESSAGE_STATE_DEAD
    assert [message.id for message in space.list_dead_letters(task="t").messages] == [message_id]
    assert space.resend_dead_letters(task="t", ids=[message_id, message_id]).resent == 1
    assert [message.id for message in inbox(space, "b")] == [message_id]
    space.acknowledge(task="t", agent="b", ids=[message_id])
    assert space.get_message_state(task="t", id=message_id).state == pb.MESSAGE_STATE_ACKNOWLEDGED
