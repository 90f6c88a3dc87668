import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import Locked
from tests.support import eventually


@pytest.fixture
def task(client):
    return client.open_task()


def test_a_lock_is_renewed_inside_and_released_on_the_way_out(task):
    coder, replica = task.agent("coder"), task.agent("coder")
    with coder.lock("k", ttl=1) as lock:
        time.sleep(1.2)
        coder.board.put("k", 1)
        with pytest.raises(Locked) as locked:
            replica.board.put("k", 2, overwrite=True)
    assert (locked.value.holder, lock.lost) == ("coder", False)
    with pytest.raises(ZeroDivisionError), coder.lock("k"):
        raise ZeroDivisionError
    replica.board.put("k", 2, overwrite=True)


def test_waiters_take_the_lock_in_the_order_they_came(task):
    def take(name):
        with task.agent(name).lock("k", wait=30) as lock:
            return lock.token

    with ThreadPoolExecutor() as pool, task.agent("first").lock("k"):
        turns = []
        for name in "abc":
            turns.append(pool.submit(take, name))
            eventually(lambda name=name: name in task.board.locks()[0].waiters)
    tokens = [turn.result() for turn in turns]
    assert tokens == sorted(set(tokens))


def test_a_broken_locks_holder_is_fenced_out(task):
    coder = task.agent("coder")
    with coder.lock("k") as lock:
        assert task.board.break_lock("k").holder == "coder"
        for write in (lambda: coder.board.put("other", 1), lambda: coder.board.update("k", lambda _: 1)):
            with pytest.raises(Locked) as locked:
                write()
            assert locked.value.reason == "lock_lost"
    assert lock.lost
    assert task.board.break_lock("k") is None
    coder.board.put("k", 1)


def test_update_waits_for_anothers_lock(task):
    holder = task.agent("holder")
    with ThreadPoolExecutor() as pool, holder.lock("k"):
        updated = pool.submit(task.agent("other").board.update, "k", lambda old: old + 1, default=0)
        eventually(lambda: task.board.locks()[0].waiters)
        holder.board.put("k", 10)
    assert updated.result().value == 11


def test_update_never_queues_behind_its_own_lock(sidecar):
    coder, interruptions = sidecar.open_task().agent("coder"), [3, 2, 1]

    def change(old):
        if interruptions:
            coder.board.put("k", interruptions.pop(), overwrite=True)
        return old * 10

    with coder.lock("k"):
        assert coder.board.update("k", change, default=0).value == 30


def test_a_lock_on_the_spaces_board_binds_other_tasks(client, task):
    with task.agent("coder").space_board.lock("k"), pytest.raises(Locked):
        client.open_task().agent("coder").space_board.put("k", 1)


def test_a_failed_release_does_not_hide_the_blocks_own_error(client, task):
    def give_up():
        client.close()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError), task.agent("coder").lock("k"):
        give_up()


def test_a_lock_on_prefixes_fences_its_holders_writes_and_keeps_others_out(client):
    task = client.open_task()
    coder, qa = task.agent("coder"), task.agent("qa")
    with coder.lock(["src/", "docs/"], prefix=True):
        assert coder.board.update("src/n", lambda n: n + 1, default=0).value == 1
        with pytest.raises(Locked, match="everything under 'docs/'"):
            qa.board.put("docs/a", 1)
        assert [(lease.key, lease.prefix) for lease in task.board.locks()] == [("docs/", True), ("src/", True)]
    qa.board.put("docs/a", 1)
