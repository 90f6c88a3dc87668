import time

import pytest

from outrider import Client


def test_a_block_renews_its_hold_and_settles_it_at_what_it_held(sidecar):
    task = sidecar.open_task()
    with task.agent("a").reserve(tokens=100, ttl=1):
        time.sleep(1.3)
        assert task.status().held.tokens == 100
    assert (task.status().tokens_spent, task.status().unconfirmed_tokens) == (100, 0)


def test_a_block_that_raises_releases_its_hold(sidecar):
    task = sidecar.open_task()
    with pytest.raises(KeyError), task.agent("a").reserve(tokens=100):
        raise KeyError
    assert (task.status().tokens_spent, task.status().held.tokens) == (0, 0)


def test_holds_are_settled_after_a_crash_whether_or_not_their_task_has_finished(connect):
    sidecar = connect()
    live, finished = sidecar.open_task(), sidecar.open_task()
    holds = [task.child("part").agent("a").reserve(tokens=100) for task in (live, finished)]
    finished.finish()
    sidecar.process.restart()
    assert [hold.settle(tokens=130).overrun_tokens for hold in holds] == [30, 130]
    assert [status.tokens_spent for status in sidecar.tasks()] == [130, 130]


def test_a_sidecar_that_is_down_does_not_hide_the_blocks_own_error(serve):
    process = serve()
    with Client(process.address) as patient, Client(process.address, timeout=2) as sidecar:
        hold = sidecar.task(patient.open_task().id).agent("a").reserve(tokens=100)
        process.stop()
        with pytest.raises(KeyError), hold:
            raise KeyError
