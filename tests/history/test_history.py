import pytest

from outrider.v1.board_pb2 import GetRequest, GetResponse, PutRequest, PutResponse
from tests.history import patches
from tests.history.caller import Exchange
from tests.history.checker import check, is_change
from tests.history.model import Violation
from tests.history.trial import Trial


@pytest.mark.parametrize("is_local", [False, True], ids=["grpc", "local"])
async def test_nothing_acknowledged_is_lost_or_applied_twice_through_kills_freezes_and_lost_replies(is_local):
    lives = ((patches.slow_disk, patches.frequent_checkpoints), ())
    check(history := await Trial(kills=3, lives=lives, is_local=is_local).run())
    changes = {exchange.name for exchange in history if is_change(exchange)}
    assert changes >= {"put", "transact", "acquire_lock", "settle", "charge", "send", "acknowledge", "complete_step"}
    assert any(exchange.attempts > 1 for exchange in history)


@pytest.mark.integration
async def test_nor_in_a_longer_run():
    check(await Trial(kills=15, seed=1).run())


@pytest.mark.integration
@pytest.mark.parametrize("bug", [patches.reply_before_commit, patches.dedupe_not_stored])
async def test_a_planted_bug_in_durability_is_caught(bug):
    history = await Trial(kills=6, lives=((patches.slow_disk, bug),)).run()
    with pytest.raises(Violation):
        check(history)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("bug", "refusal"), [(patches.lock_fence_removed, "LOCK_LOST"), (patches.step_fence_removed, "STALE_STEP")]
)
async def test_a_removed_fence_is_caught(bug, refusal):
    history = await Trial(kills=0, lives=((bug,),), calls_between_faults=3_000).run()
    with pytest.raises(Violation, match=f"should be '{refusal}'"):
        check(history)


def put(revision, began):
    request = PutRequest(key="k", json="1", overwrite=True)
    return Exchange("put", request, PutResponse(revision=revision, version=revision), began, began + 1)


def get(revision, version, began):
    entry = {"version": version, "json": "1"} if version else None
    return Exchange("get", GetRequest(key="k"), GetResponse(revision=revision, entry=entry), began, began + 1)


def test_a_read_that_overlaps_a_write_may_see_either_side_of_it():
    check([put(1, began=0), get(0, 0, began=0.5), get(1, 1, began=0.2)])


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ([put(1, began=0), get(0, 0, began=2)], "went back in time"),
        ([get(1, 1, began=0), put(1, began=2)], "went back in time"),
        ([put(1, began=0), get(1, 0, began=2)], "the entry is"),
        ([put(1, began=0), put(1, began=2)], "was also given to"),
    ],
    ids=["stale read", "read from the future", "lost write", "revision reused"],
)
def test_an_impossible_history_is_rejected(history, cause):
    with pytest.raises(Violation, match=cause):
        check(history)
