"""What the console reads: short pages, spending over time, a task's workflow, and the wait-for graph."""

import json

import pytest

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as tasks
from outrider_core.settings import Settings
from outrider_core.state.spending import MOST_POINTS
from tests.core.harness import Harness

ROOMY = {"tokens": 10**9, "turns": 10**6}


@pytest.fixture
def core():
    core = Harness()
    core.open_task(name="t", limits=ROOMY)
    return core


def listed(core, **filters):
    pages = [core.list_tasks(**filters)]
    while token := pages[-1].next_page_token:
        pages.append(core.list_tasks(page_token=token, **filters))
    return [[task.id for task in page.tasks] for page in pages]


def history(core, task="t"):
    return [(point.at, point.spent.tokens) for point in core.get_cost(task=task, with_history=True).history]


def test_short_pages_of_tasks_hold_each_match_once_whether_live_or_archived():
    core = Harness()
    for number in range(12):
        core.open_task(name=str(number), labels={"odd": str(number % 2)})
        if number % 3 == 0:
            core.finish_task(task=str(number))

    assert listed(core, page_size=4, labels={"odd": "1"}) == [["11", "9", "7", "5"], ["3", "1"]]
    assert listed(core, page_size=3, state=tasks.TASK_STATE_DONE) == [["9", "6", "3"], ["0"]]
    assert listed(core, page_size=5, state=tasks.TASK_STATE_RUNNING) == [["11", "10", "8", "7", "5"], ["4", "2", "1"]]


def test_one_call_finds_an_old_suspended_task_behind_any_number_of_others():
    core = Harness()
    core.open_task(name="stuck", limits={"turns": 0})
    core.send(task="stuck", agent="a", to="b", text="hello")
    for number in range(1_100):
        core.open_task(name=str(number))
        if number % 2:
            core.finish_task(task=str(number))

    assert listed(core, state=tasks.TASK_STATE_SUSPENDED) == [["stuck"]]


def test_a_trace_is_read_from_either_end_and_by_kind(core):
    for number in range(5):
        core.send(task="t", agent="a", to="b", text=f"order {number}")
    core.raise_limits(task="t", add={"turns": 1})

    def read(**options):
        reply = core.get_trace(task="t", **options)
        return [entry.sequence for entry in reply.entries], reply.more

    assert read(page_size=2, newest_first=True) == ([7, 6], True)
    assert read(page_size=2, newest_first=True, before_sequence=3) == ([2, 1], False)
    assert read(page_size=2, after_sequence=3) == ([4, 5], True)
    assert read(kinds=["opened", "limits_raised"]) == ([1, 7], False)
    assert read(kinds=["chat"], after_sequence=4) == ([5, 6], False)


def test_a_trace_says_how_much_of_it_is_gone(core, monkeypatch):
    monkeypatch.setattr("outrider_core.rules.trace.KEPT", 3)
    for number in range(5):
        core.send(task="t", agent="a", to="b", text=f"order {number}")

    reply = core.get_trace(task="t")
    assert (reply.total, reply.dropped, len(reply.entries)) == (6, 2, 4)


@pytest.mark.parametrize(("mode", "kind", "unsent"), [("enforce", "stop", 1), ("shadow", "would_stop", 0)])
def test_a_loops_stop_names_the_entries_that_it_quotes(mode, kind, unsent):
    core = Harness(Settings(mode=mode))
    core.open_task(name="t", limits=ROOMY)
    for number in range(3):
        core.send(task="t", agent="x", to="y", text=f"order {number}")
        core.put(task="t", agent="x", key="k", json=str(number), overwrite=True)
        core.send(task="t", agent="a", to="b", text="Is it done yet?")

    entries = {entry.sequence: entry for entry in core.get_trace(task="t").entries}
    (stop,) = (json.loads(entry.details_json) for entry in entries.values() if entry.kind == kind)
    assert len(stop["evidence"]) == 3
    assert [entries[sequence].text for sequence in set(stop["entries"])] == ["Is it done yet?"] * (3 - unsent)


def test_spending_over_time_includes_descendants_and_outlives_the_task(core):
    start = core.wall
    core.open_task(task="t", name="child")
    for task, tokens, then in (("t", 5, 0), ("t", 5, 10), ("t/child", 20, 10), ("t", 1, 0)):
        core.charge(task=task, tokens=tokens)
        core.advance(then)
    core.finish_task(task="t")

    assert history(core) == [(start, 10), (start + 10, 30), (start + 20, 31)]
    assert history(core, "t/child") == [(start + 10, 20)]


def test_a_long_history_is_thinned_evenly_and_survives_a_restart(core):
    start = core.wall
    for _ in range(3_000):
        core.advance(1)
        core.charge(task="t", tokens=1)

    points = history(core)
    assert MOST_POINTS / 2 <= len(points) <= MOST_POINTS
    assert all(tokens == at - start for at, tokens in points)
    spent = [0, *(tokens for _, tokens in points)]
    assert spent[-1] == 3_000
    assert max(map(int.__sub__, spent[1:], spent)) < 3_000 / 20
    for core.space in (core.replayed(), core.restored()):
        assert history(core) == points


def test_a_task_without_a_workflow_has_none_to_show(core):
    assert core.get_workflow(task="t").refusal.reason == common.REASON_NOT_FOUND


def tie_a_knot(core, task):
    def acquire(agent, key):
        return core.acquire_lock(task=task, agent=agent, handle=agent, key=key, wait_seconds=9)

    return [acquire(*pair) for pair in ("ax", "by", "ay", "bx")][-1]


@pytest.mark.parametrize("task", ["", "t"])
def test_waits_are_listed_with_the_cycle_that_was_refused(core, task):
    refusal = tie_a_knot(core, task).refusal
    core.open_task(name="other")
    core.receive(task="other", agent="c", sender="d", wait_seconds=9)
    core.receive(task="other", agent="idle", wait_seconds=9)

    reply = core.list_waits()
    assert [(it.agent, it.kind, it.target, it.blocked_by) for it in reply.waits] == [
        ("a", "lock", "y", "b"),
        ("c", "reply", "d", "d"),
    ]
    assert [(it.cycle, it.shadow) for it in reply.refused] == [(refusal.cycle, False)]
    other = core.list_waits(task="other")
    assert ([wait.agent for wait in other.waits], list(other.refused)) == (["c"], [])
    short = core.list_waits(page_size=1)
    assert (len(short.waits), short.total) == (1, 2)


def test_a_purge_forgets_the_tasks_refused_cycles(core):
    tie_a_knot(core, "t")
    core.finish_task(task="t")
    assert core.list_waits().refused

    core.purge_task(task="t")
    assert not core.list_waits().refused


def test_escalations_keys_and_locks_come_in_short_pages(core):
    for name in "abc":
        core.open_task(name=name, limits={"turns": 0})
        core.send(task=name, agent="x", to="y", text="hello")
        core.put(key=name, json="1")
        core.acquire_lock(key=name)

    first = core.list_escalations(page_size=2)
    assert ([it.task for it in first.escalations], first.more, first.total) == (["a", "b"], True, 3)
    assert [it.task for it in core.list_escalations(task="c").escalations] == ["c"]
    assert [it.key for it in core.list_entries(page_size=2).entries] == ["a", "b"]
    assert [it.key for it in core.list_locks(page_size=1, after_key="a").locks] == ["b"]
