import pytest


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
