import pytest

from outrider.v1 import common_pb2 as common
from tests.core.harness import Harness


@pytest.fixture
def core():
    return Harness()


def test_a_lease_lasts_its_ttl_from_its_last_renewal(core):
    token = core.acquire_lock(key="k", ttl_seconds=10).token
    core.advance(9)
    core.renew_lock(key="k", token=token)
    core.advance(9)
    assert [lock.expires_in for lock in core.list_locks().locks] == [1]
    core.advance(1)
    assert core.renew_lock(key="k", token=token).refusal.reason == common.REASON_LOCK_LOST


def test_waiters_get_the_lock_in_order_and_a_newcomer_cannot_jump_the_queue(core):
    tokens = [core.acquire_lock(key="k", agent="first").token]
    waiters = {name: core.acquire_lock(key="k", agent=name, wait_seconds=600) for name in "abcd"}
    core.space.abandon(waiters["b"])
    assert core.list_locks().locks[0].waiters == ["a", "c", "d"]
    for name in "acd":
        core.release_lock(key="k", token=tokens[-1])
        assert core.acquire_lock(key="k", agent="newcomer").refusal.lock.holder == name
        tokens.append(core.space.woken.pop()[1].token)
    assert tokens == sorted(set(tokens))


def test_a_lock_binds_every_kind_of_write_even_by_a_replica_of_its_holder(core):
    core.put(key="k", json="1")
    core.acquire_lock(key="k", agent="coder")
    replies = [
        core.put(key="k", json="2", overwrite=True, agent="coder"),
        core.delete(key="k", overwrite=True, agent="coder"),
        core.transact(writes=[{"key": "k", "json": "2", "overwrite": True}], agent="coder"),
        core.acquire_lock(key="k", agent="coder"),
    ]
    assert {(reply.refusal.reason, reply.refusal.lock.holder) for reply in replies} == {(common.REASON_LOCKED, "coder")}
    assert core.get(key="k").entry.json == "1"


def test_holding_the_lock_does_not_waive_the_version_check(core):
    core.put(key="k", json="1")
    fences = [{"key": "k", "token": core.acquire_lock(key="k").token}]
    assert core.put(key="k", json="2", fences=fences).refusal.reason == common.REASON_CONFLICT


@pytest.mark.parametrize("taken_again", [False, True])
def test_a_lapsed_holder_can_write_no_key_and_release_nothing(core, taken_again):
    fence = {"key": "k", "token": core.acquire_lock(key="k", ttl_seconds=1).token}
    core.advance(1)
    if taken_again:
        core.acquire_lock(key="k", agent="next")
    replies = [core.put(key=key, json="1", fences=[fence]) for key in ("k", "other")] + [core.release_lock(**fence)]
    assert {reply.refusal.reason for reply in replies} == {common.REASON_LOCK_LOST}
    assert len(core.list_locks().locks) == taken_again


def test_breaking_a_lock_passes_it_on_and_is_traced(core):
    core.open_task(name="t")
    core.acquire_lock(task="t", key="k", agent="stuck")
    core.acquire_lock(task="t", key="k", agent="next", wait_seconds=60)
    assert core.break_lock(task="t", key="k", agent="operator").broken.holder == "stuck"
    assert core.list_locks(task="t").locks[0].holder == "next"
    assert core.get_trace(task="t").entries[-1].kind == "lock_broken"


def test_a_wait_that_runs_out_names_the_holder(core):
    core.acquire_lock(key="k", agent="slow")
    core.space.time_out(core.acquire_lock(key="k", wait_seconds=1))
    assert core.space.woken[0][1].refusal.lock.holder == "slow"
    assert not core.list_locks().locks[0].waiters


def test_every_waiter_hears_that_the_task_has_ended(core):
    core.open_task(name="t")
    for _ in range(3):
        core.acquire_lock(task="t", key="k", wait_seconds=60)
    core.cancel_task(task="t")
    assert [reply.refusal.reason for _, reply in core.space.woken] == [common.REASON_TASK_ENDED] * 2
