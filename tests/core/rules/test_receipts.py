import pytest

from outrider_core.engine.receipts import Superseded
from outrider_core.rules.shared.outcomes import Invalid
from tests.core.harness import Harness

WRITE = {"key": "k", "json": "1", "overwrite": True}


@pytest.fixture
def core():
    return Harness()


def test_a_lane_repeats_its_last_reply_and_never_runs_an_older_request(core):
    first = core.put(**WRITE, serial={"lane": "a", "number": 1})
    assert core.put(**WRITE, serial={"lane": "a", "number": 1}) == first
    second = core.put(**WRITE, serial={"lane": "a", "number": 2})
    with pytest.raises(Superseded):
        core.put(**WRITE, serial={"lane": "a", "number": 1})
    assert core.get(key="k").entry.version == second.version > first.version
    assert len(core.space.world.receipts) == 1


def test_a_request_id_repeats_its_reply_until_the_window_ends(core):
    first = core.put(**WRITE, request_id="r")
    core.advance(core.settings.limits.retry_window - 1)
    assert core.put(**WRITE, request_id="r", handle="a new process") == first
    core.advance(1)
    assert core.put(**WRITE, request_id="r").version > first.version


def test_a_request_id_with_other_content_is_an_error(core):
    core.put(**WRITE, request_id="r")
    with pytest.raises(Invalid, match="'r' was already used"):
        core.put(key="k", json="2", overwrite=True, request_id="r")
    with pytest.raises(Invalid, match="'r' was already used"):
        core.delete(key="k", overwrite=True, request_id="r")
    assert core.get(key="k").entry.json == "1"


def test_a_repeat_under_a_new_lease_is_the_same_request(core):
    def write_under_a_lease():
        fence = {"key": "k", "token": core.acquire_lock(key="k", ttl_seconds=1).token}
        return core.put(**WRITE, request_id="r", fences=[fence])

    first = write_under_a_lease()
    core.advance(1)
    assert write_under_a_lease() == first


def test_agents_do_not_share_request_ids(core):
    first = core.put(**WRITE, agent="a", request_id="bc")
    assert core.put(**WRITE, agent="ab", request_id="c").version > first.version
    assert core.put(**WRITE, agent="b", request_id="bc").version > first.version


def test_a_refusal_that_changed_nothing_is_judged_afresh(core):
    core.put(key="k", json="0")
    assert core.put(key="k", json="1", request_id="r").HasField("refusal")
    core.delete(key="k", overwrite=True)
    assert core.put(key="k", json="1", request_id="r").version
