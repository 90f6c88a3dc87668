import json

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as pb
from outrider_core.rules.tasks.status import PAGE_TASKS
from outrider_core.settings import DAY, Profile, Settings
from tests.core.harness import Harness


def family():
    space = Harness()
    space.open_task(name="t", limits={"tokens": 1000, "turns": 50}, max_depth=2)
    space.open_task(task="t", agent="lead", name="c", inputs_json={"query": '"login"'})
    return space


def test_a_child_sees_only_its_inputs_and_returns_only_its_exports():
    space = family()
    space.put(task="t", key="secret", json="1")
    space.put(task="t/c", key="scratch", json="2")
    space.send(task="t/c", agent="a", to="b", text="thinking aloud")
    assert [entry.key for entry in space.list_entries(task="t/c").entries] == ["query", "scratch"]
    space.finish_task(task="t/c", exports_json='{"hits":3}')
    assert json.loads(space.get_task(task="t/c", with_result=True).result_json) == {"hits": 3}
    assert [entry.key for entry in space.list_entries(task="t").entries] == ["secret"]
    assert [entry.kind for entry in space.get_trace(task="t").entries] == ["opened", "child_opened"]


def test_a_child_talks_outside_only_with_its_opener():
    space = family()
    space.send(task="t/c", agent="w", to="lead", text="found it")
    space.send(task="t/c", agent="w", to="qa", text="this stays inside")
    assert [message.sender for message in space.receive(task="t", agent="lead").messages] == ["c/w"]
    assert not space.receive(task="t", agent="qa").messages
    assert space.send(task="t", agent="qa", to="c/w", text="let me in").refusal.reason == common.REASON_TALK
    assert space.send(task="t", agent="lead", to="c/w", text="go on").allowed
    assert [message.text for message in space.receive(task="t/c", agent="w").messages] == ["go on"]


def test_writing_to_an_ended_child_does_not_tell_the_sender_that_it_was_stopped():
    space = family()
    space.finish_task(task="t/c")
    verdict = space.send(task="t", agent="lead", to="c/w", text="one more thing")
    assert (verdict.refusal.reason, verdict.advice.split(".")[0]) == (
        common.REASON_TASK_ENDED,
        "That agent's task has ended",
    )


def test_a_child_cannot_loosen_its_ancestors_caps():
    space = family()
    space.open_task(task="t/c", name="d", max_depth=9, limits={"tokens": 10**6})
    limit = space.open_task(task="t/c/d", name="e").refusal.limit
    assert (limit.name, limit.value, limit.task) == ("max_depth", 2, "t")
    assert space.charge(task="t/c/d", tokens=1001).refusal.limit.task == "t"


def test_cancelling_frees_the_descendants_holds_locks_and_waits():
    space = family()
    space.open_task(task="t/c", name="d")
    inner = {"task": "t/c/d", "agent": "w"}
    space.reserve(**inner, tokens=1000)
    space.acquire_lock(**inner, key="k")
    waits = [
        space.receive(**inner, wait_seconds=60),
        space.reserve(**inner, tokens=1, wait_seconds=60),
        space.acquire_lock(**inner, key="k", wait_seconds=60),
    ]
    outside = space.reserve(task="t", agent="lead", tokens=1000, wait_seconds=60)
    space.cancel_task(task="t/c")
    woken = dict(space.space.woken)
    assert [woken[wait].refusal.reason for wait in waits] == [common.REASON_TASK_ENDED] * 3
    assert woken[outside].tokens == 1000
    assert not space.list_locks(task="t/c/d").locks


def test_time_runs_out_for_a_whole_tree_after_a_warning():
    space = Harness()
    space.open_task(name="t", limits={"time": 100})
    space.open_task(task="t", name="c")
    space.advance(85)
    assert "15 of 100 seconds" in space.send(task="t/c", agent="a", to="b", text="still going").advice
    space.advance(15)
    assert space.reserve(task="t/c", tokens=1).refusal.reason == common.REASON_TASK_SUSPENDED
    assert space.get_task(task="t").status.stops[0].reason == common.REASON_TIME_LIMIT


def test_an_open_task_keeps_its_limits_through_a_reload_and_a_second_opening():
    space = Harness(Settings(profiles={"p": Profile(max_tokens=10)}))
    space.open_task(name="t", profile="p")
    space.space.configure(Settings())
    assert not space.open_task(name="t", limits={"tokens": 99}).created
    assert space.get_task(task="t").status.limits.tokens == 10
    assert space.open_task(name="u", profile="p").refusal.reason == common.REASON_NOT_FOUND


def test_an_archived_task_can_be_read_and_keeps_its_id():
    space = family()
    space.charge(task="t/c", agent="w", tokens=40)
    space.finish_task(task="t")
    assert (space.space.world.tasks, space.space.world.size) == ({}, 0)
    assert not space.open_task(name="t").created
    assert space.get_task(task="t/c").status.state == pb.TASK_STATE_CANCELLED
    assert [(line.task, line.tokens) for line in space.get_cost(task="t").lines] == [("t/c", 40)]
    assert space.get(task="t/c", key="query").entry.json == '"login"'
    assert space.charge(task="t", tokens=1).refusal.reason == common.REASON_TASK_ENDED
    assert not space.space.world.tasks


def test_an_idle_task_expires_with_a_reason_unless_a_descendant_is_busy():
    space = family()
    space.advance(6 * DAY)
    space.charge(task="t/c", tokens=1)
    space.advance(6 * DAY)
    assert space.get_task(task="t").status.state == pb.TASK_STATE_RUNNING
    space.advance(2 * DAY)
    status = space.get_task(task="t").status
    assert (status.state, "limits.idle_task" in status.note) == (pb.TASK_STATE_CANCELLED, True)


def test_listing_pages_through_live_and_archived_tasks_and_stops_at_the_time_asked_for():
    space = Harness()
    names = [f"t{number}" for number in range(PAGE_TASKS + 20)]
    for number, name in enumerate(names):
        space.open_task(name=name)
        if number % 2:
            space.finish_task(task=name)
    first = space.list_tasks()
    second = space.list_tasks(page_token=first.next_page_token)
    assert [status.id for status in (*first.tasks, *second.tasks)] == names[::-1]
    assert not second.next_page_token
    assert not space.list_tasks(since=space.wall + 1).next_page_token
