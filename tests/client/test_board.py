import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import Conflict, InvalidCall, Refused
from outrider_core.settings import MIB


def keys(entries):
    return [entry.key for entry in entries]


def test_values_come_back_exactly(client):
    for value in (None, b"", b"\xff\x00", "", "é😀\x00", 9007199254740993, 10**30, 0.1, {"a": [True, None]}):
        written = client.board.put("k", value, overwrite=True)
        assert client.board.get("k") == written
        assert type(client.board.get("k").value) is type(value)


def test_a_write_creates_unless_it_names_a_version_or_overwrites(client):
    board = client.board
    assert board.get("k") is None
    first = board.put("k", 1)
    for attempt in (lambda: board.put("k", 2), lambda: board.put("k", 2, if_version=0), lambda: board.delete("k")):
        with pytest.raises(Conflict) as conflict:
            attempt()
        assert conflict.value.current == first
    assert board.delete("k", if_version=first.version)
    assert not board.delete("k", overwrite=True)
    with pytest.raises(Conflict) as conflict:
        board.put("k", 2, if_version=first.version)
    assert conflict.value.current is None


def test_the_space_each_task_and_each_child_have_their_own_board(client):
    task = client.open_task()
    coder = task.agent("coder")
    coder.board.put("k", "task")
    coder.space_board.put("k", "space")
    assert (task.board.get("k").value, client.board.get("k").value) == ("task", "space")
    assert task.child("helper").board.get("k") is None
    assert client.open_task().board.get("k") is None


def test_a_transaction_on_a_stale_read_writes_nothing(client):
    board = client.board
    stale = board.put("rate", 1).version
    fresh = board.put("rate", 2, overwrite=True).version
    with pytest.raises(Conflict) as conflict:
        board.transact(checks={"rate": stale}, put={"a": 1, "b": 2})
    assert (conflict.value.current.key, keys(board.list())) == ("rate", ["rate"])

    version = board.transact(checks={"rate": fresh}, put={"a": 1, "b": 2}, delete=["rate"], ttl=600)
    assert [(entry.key, entry.version) for entry in board.list()] == [("a", version), ("b", version)]
    assert 0 < board.get("a").expires_in <= 600


def test_a_watch_from_a_listing_misses_nothing_and_resumes(client):
    board = client.board
    board.put("jobs/1", 1)
    listing = board.list("jobs/")
    second = board.put("jobs/2", 2)
    board.put("other", 0)
    board.delete("jobs/1", overwrite=True)
    changes = board.watch("jobs/", after_revision=listing.revision, wait=0)
    assert [(change.key, change.deleted) for change in changes] == [("jobs/2", False), ("jobs/1", True)]
    assert keys(board.watch("jobs/", after_revision=second.version, wait=0)) == ["jobs/1"]
    assert keys(board.watch("jobs/", wait=0.05)) == []


def test_a_waiting_watcher_hears_a_key_expire(client):
    written = client.board.put("k", 1, ttl=0.2)
    assert next(client.board.watch(after_revision=written.version, wait=20)).deleted


def test_listings_history_and_watches_are_paged(client):
    versions = [client.board.put(key, bytes(MIB), overwrite=True).version for key in "abbbc"]
    assert keys(client.board.list()) == ["a", "b", "c"]
    assert [entry.version for entry in client.board.history("b")] == versions[3:0:-1]
    assert keys(client.board.watch(after_revision=0, wait=0)) == ["a", "b", "b", "b", "c"]


def test_a_hundred_writers_updating_one_key_lose_nothing(client):
    task = client.open_task()

    def append(number):
        task.agent(f"agent-{number}").board.update("k", lambda old: [*old, number], default=[])

    with ThreadPoolExecutor(100) as pool:
        list(pool.map(append, range(100)))
    assert sorted(task.board.get("k").value) == list(range(100))
    assert task.board.locks() == []


def test_update_keeps_a_ttl(client):
    client.board.put("k", 1, ttl=600)
    assert client.board.update("k", lambda old: old + 1).value == 2
    assert client.board.get("k").expires_in


def test_a_bad_call_names_its_cause_and_changes_nothing(client):
    for arguments, options, cause in [
        (("k", math.nan), {}, "JSON"),
        (("k", object()), {}, "JSON"),
        (("k", "\ud800"), {}, "json cannot be"),
        ((7, 1), {}, "key cannot be 7"),
        (("", 1), {}, "key is required"),
        (("k", 1), {"if_version": -1}, "if_version cannot be -1"),
        (("k", 1), {"if_version": 1, "overwrite": True}, "not both"),
        (("k", 1), {"ttl": 0}, "ttl must be"),
    ]:
        with pytest.raises(InvalidCall, match=cause):
            client.board.put(*arguments, **options)
    with pytest.raises(Refused, match=r"5,242,880.*2,097,152.*limits\.value_bytes"):
        client.board.put("k", bytes(5 * MIB))
    with pytest.raises(Refused, match="no task 'nowhere'"):
        client.task("nowhere").board.put("k", 1)
    assert client.board.list().revision == 0
