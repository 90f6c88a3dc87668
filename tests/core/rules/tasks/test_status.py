from outrider.v1 import tasks_pb2 as tasks
from tests.core.harness import Harness


def listed(core, **filters):
    pages = [core.list_tasks(**filters)]
    while token := pages[-1].next_page_token:
        pages.append(core.list_tasks(page_token=token, **filters))
    return [[task.id for task in page.tasks] for page in pages]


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


def test_a_long_wait_is_a_concern(core):
    core.open_task(name="t")
    core.acquire_lock(task="t", agent="coder", key="draft", ttl_seconds=600)
    core.acquire_lock(task="t", agent="qa", key="draft", wait_seconds=600)
    assert core.space.concerns() == []
    core.advance(31)
    assert [(it.kind, it.subject, it.task) for it in core.space.concerns()] == [("long_wait", "qa", "t")]
