import pytest

from outrider.v1 import common_pb2 as common
from outrider_core.engine.receipts import Superseded
from outrider_core.rules.shared.outcomes import Invalid
from tests.core.harness import Harness

SECRET = "sk-live-4f9a1c77e2"


@pytest.fixture
def core():
    core = Harness()
    for name in ("t", "t2"):
        core.open_task(name=name)
    return core


def purge(core):
    core.finish_task(task="t")
    assert not core.purge_task(task="t").HasField("refusal")


@pytest.mark.parametrize(
    ("claim", "error"), [({"serial": {"lane": "a", "number": 1}}, Superseded), ({"request_id": "a"}, Invalid)]
)
def test_a_retry_whose_reply_was_purged_does_not_run_again(core, claim, error):
    for text in (SECRET, "another"):
        core.send(task="t", agent="coder", to="qa", text=text)
    assert core.receive(task="t", agent="qa", **claim).messages[0].text == SECRET
    purge(core)
    assert SECRET.encode() not in b"".join(core.space.checkpoint(4096)) + core.archive["t"].records
    with pytest.raises(error, match="purge"):
        core.receive(task="t", agent="qa", **claim)


def test_replies_that_cannot_quote_the_task_are_still_repeated(core):
    core.send(task="t2", agent="coder", to="qa", text="hello")
    received = core.receive(task="t2", agent="qa", request_id="a")
    written = core.put(key="k", json="1", serial={"lane": "a", "number": 1})
    purge(core)
    assert core.receive(task="t2", agent="qa", request_id="a") == received
    assert core.put(key="k", json="1", serial={"lane": "a", "number": 1}) == written


def test_the_watch_feed_forgets_the_tree_and_nothing_else_in_recovery_too(core):
    core.open_task(task="t", name="child")
    for task in ("t", "t/child", "t2", ""):
        core.put(task=task, key="k", json="1")
    purge(core)
    for space in (core.space, core.replayed()):
        assert [len(space.world.feed.since(0, task, "", 4096)[0]) for task in ("t", "t/child", "t2", "")] == [
            0,
            0,
            1,
            1,
        ]
    assert core.replayed().world.size == core.space.world.size


def test_a_late_settlement_still_counts_and_needs_no_second_scrub(core):
    hold = core.reserve(task="t", agent="coder", tokens=100).hold
    purge(core)
    assert core.archive["t"].purged
    core.settle(task="t", hold=hold, tokens=40)
    assert core.get_task(task="t").status.spent.tokens == 40
    assert not core.archive["t"].purged


def test_only_a_known_root_is_purged(core):
    core.open_task(task="t", name="child")
    core.finish_task(task="t")
    with pytest.raises(Invalid, match="purge the root task 't'"):
        core.purge_task(task="t/child")
    assert core.purge_task(task="nobody").refusal.reason == common.REASON_UNKNOWN_TASK
