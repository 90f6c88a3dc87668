import math

import pytest

from outrider.v1 import common_pb2 as common
from outrider_core.rules.board.board import DELETION_KEPT_SECONDS
from outrider_core.rules.shared.outcomes import Invalid
from outrider_core.settings import MIB, Limits, Settings
from tests.core.harness import Harness


def limited(**limits):
    return Harness(Settings(limits=Limits(**limits)))


def keys(entries):
    return [entry.key for entry in entries]


@pytest.fixture
def core():
    return Harness()


def test_a_version_is_not_reused_after_a_delete(core):
    first = core.put(key="k", json="1").version
    core.delete(key="k", if_version=first)
    core.advance(DELETION_KEPT_SECONDS + 1)
    assert core.put(key="k", json="1").version > first
    assert core.put(key="k", json="2", if_version=first).refusal.reason == common.REASON_CONFLICT


def test_a_ttl_deletes_the_key_unless_a_later_write_drops_it(core):
    core.put(key="brief", json="1", ttl_seconds=10, agent="coder")
    core.put(key="kept", json="1", ttl_seconds=10)
    seen = core.put(key="kept", json="2", overwrite=True).revision
    core.advance(9)
    assert core.get(key="brief").entry.expires_in == 1
    core.advance(1)
    assert keys(core.list_entries().entries) == ["kept"]
    (change,) = core.watch(after_revision=seen).changes
    assert (change.key, change.deleted, change.writer) == ("brief", True, "")


def test_a_deleted_key_of_the_space_leaves_nothing_in_the_end(core):
    empty = core.space.world.size
    core.put(key="k", json="1")
    core.delete(key="k", overwrite=True)
    assert [entry.deleted for entry in core.get_history(key="k").entries] == [True, False]
    core.advance(DELETION_KEPT_SECONDS)
    assert (list(core.get_history(key="k").entries), core.space.world.size) == ([], empty)


def test_history_keeps_the_configured_number_of_older_versions():
    core = limited(history_versions=2)
    for number in range(6):
        core.put(key="k", json=str(number), overwrite=True)
    assert [entry.json for entry in core.get_history(key="k").entries] == ["5", "4", "3"]


def test_a_watcher_too_far_behind_is_told_to_list_again(core):
    for _ in range(10):
        core.put(key="big", data=bytes(2 * MIB), overwrite=True)
    assert core.watch(after_revision=0).refusal.reason == common.REASON_WATCH_EXPIRED
    listed = core.list_entries().revision
    core.put(key="next", json="1")
    assert keys(core.watch(after_revision=listed).changes) == ["next"]


def from_checkpoint(core):
    core.space = core.restored()


def test_a_watcher_from_before_a_checkpoint_catches_up_from_the_histories():
    core = limited(history_versions=2)
    seen = core.put(key="plan/b", json="1").version
    core.put(key="plan/a", json="2")
    core.put(key="plan/b", json="3", overwrite=True)
    core.delete(key="plan/a", overwrite=True)
    for _ in range(5):
        core.put(key="other", json="0", overwrite=True)
    from_checkpoint(core)
    changes = core.watch(prefix="plan/", after_revision=seen).changes
    assert [(change.key, change.json) for change in changes] == [("plan/a", "2"), ("plan/b", "3"), ("plan/a", "")]


def test_a_watcher_is_never_given_a_history_with_a_gap():
    core = limited(history_versions=2)
    versions = [core.put(key="k", json=str(number), overwrite=True).version for number in range(5)]
    from_checkpoint(core)
    assert core.watch(after_revision=versions[0]).refusal.reason == common.REASON_WATCH_EXPIRED
    assert [change.json for change in core.watch(after_revision=versions[1]).changes] == ["2", "3", "4"]


def test_a_watcher_that_missed_a_forgotten_deletion_is_told_to_list_again(core):
    seen = core.put(key="k", json="1").version
    deleted = core.delete(key="k", overwrite=True).revision
    core.advance(3601)
    from_checkpoint(core)
    assert core.watch(after_revision=seen).refusal.reason == common.REASON_WATCH_EXPIRED
    assert not core.watch(after_revision=deleted).HasField("refusal")


def test_a_waiting_watcher_outlasts_any_amount_of_other_traffic(core):
    core.watch(prefix="mine/", wait_seconds=60)
    for _ in range(10):
        core.put(key="big", data=bytes(2 * MIB), overwrite=True)
    assert not core.space.woken
    core.put(key="mine/1", json="1")
    assert [keys(reply.changes) for _, reply in core.space.woken] == [["mine/1"]]


def test_a_watcher_hears_that_its_task_has_ended(core):
    core.open_task(name="t")
    core.watch(task="t", wait_seconds=60)
    core.finish_task(task="t")
    assert [reply.refusal.reason for _, reply in core.space.woken] == [common.REASON_TASK_ENDED]


def test_every_transaction_reaches_a_watcher_whole_and_under_4_mib(core):
    def write(prefix, count, size):
        return core.transact(writes=[{"key": f"{prefix}{n}", "data": bytes(size)} for n in range(count)])

    refusal = write("huge", 3, 2 * MIB).refusal
    assert refusal.reason == common.REASON_TOO_LARGE
    assert refusal.limit.value == 3 * MIB
    write("a", 2, MIB)
    write("b" * 1_000, 1_000, 2_100)
    first = core.watch(after_revision=0)
    second = core.watch(after_revision=first.next_revision)
    assert (len(first.changes), len(second.changes)) == (2, 1_000)
    assert second.ByteSize() < 4 * MIB


def test_at_the_space_quota_only_calls_that_free_something_succeed():
    core = limited(space_bytes=20_000)
    token = core.acquire_lock(key="lock").token
    refusals = [core.put(key=f"k{n}", data=bytes(1_000)).refusal for n in range(30)]
    assert (refusals[-1].reason, refusals[-1].limit.name) == (common.REASON_QUOTA, "limits.space_bytes")
    freeing = [
        core.renew_lock(key="lock", token=token),
        core.release_lock(key="lock", token=token),
        core.put(key="k0", data=b"small", overwrite=True, request_id="shrink"),
        core.delete(key="k1", overwrite=True, request_id="delete"),
        core.transact(writes=[{"key": f"k{n}", "delete": True, "overwrite": True} for n in (2, 3)]),
        core.put(key="new", data=bytes(1_000)),
    ]
    assert [reply.refusal.message for reply in freeing] == [""] * 6


def test_neither_history_nor_receipts_outgrow_the_quota():
    core = limited(space_bytes=20_000)
    for number in range(500):
        core.put(key="k", data=bytes(3_000), overwrite=True, request_id=f"write-{number}")
    assert core.space.world.size < 21_000
    core.advance(core.settings.limits.retry_window)
    assert core.put(key="k", data=bytes(3_000), overwrite=True, request_id="later").version


def test_at_the_key_quota_a_key_can_be_changed_or_traded():
    core = limited(board_keys=1)
    core.put(key="a", json="1")
    assert core.put(key="b", json="1").refusal.limit.name == "limits.board_keys"
    assert core.put(key="a", json="22", overwrite=True).version
    assert core.transact(writes=[{"key": "a", "delete": True, "overwrite": True}, {"key": "b", "json": "1"}]).version


GOOD = {"key": "good", "json": "1"}


@pytest.mark.parametrize(
    ("operation", "fields", "cause"),
    [
        ("put", {"json": "1"}, "key is required"),
        ("put", {"key": "k"}, "needs a value"),
        *(("put", {"key": "k", "json": text}, "not valid JSON") for text in ("", "{", "NaN", "1e999", "1 2")),
        ("put", {"key": "k", "json": "9" * 5_000}, "not valid JSON"),
        ("put", {"key": "k", "json": '"\\ud800"'}, "not valid JSON"),
        *(("put", {**GOOD, "ttl_seconds": ttl}, "ttl_seconds must be") for ttl in (-1, math.nan, math.inf)),
        ("put", {**GOOD, "serial": {"lane": "x" * 65}}, "serial.lane"),
        ("transact", {"writes": [GOOD, GOOD]}, "only once"),
        ("transact", {"writes": [GOOD, {"key": "k", "delete": False}]}, "needs a value"),
        ("watch", {"after_revision": 99}, "has only reached 0"),
        ("acquire_lock", {"key": "k", "wait_seconds": math.nan}, "wait_seconds must be"),
    ],
)
def test_a_malformed_call_names_its_cause_and_changes_nothing(core, operation, fields, cause):
    with pytest.raises(Invalid, match=cause):
        getattr(core, operation)(**fields)
    assert (core.space.world.revision, keys(core.list_entries().entries)) == (0, [])


@pytest.mark.parametrize(
    ("operation", "fields", "name", "size"),
    [
        ("put", {"key": "é" * 513, "json": "1"}, "limits.name_bytes", 1_026),
        ("put", {"key": "k", "data": bytes(2 * MIB + 1)}, "limits.value_bytes", 2 * MIB + 1),
        ("put", {"key": "k", "json": "[" * 101 + "]" * 101}, "limits.json_depth", 101),
        ("transact", {"checks": {str(n): 0 for n in range(1_001)}}, "limits.batch_operations", 1_001),
        ("put", {**GOOD, "fences": [{"key": "k"}] * 1_001}, "limits.batch_operations", 1_001),
    ],
)
def test_a_call_over_a_limit_is_refused_with_the_limit_and_its_size(core, operation, fields, name, size):
    reply = getattr(core, operation)(**fields)
    assert (reply.refusal.reason, reply.revision) == (common.REASON_TOO_LARGE, 0)
    assert (reply.refusal.limit.name, reply.refusal.limit.requested) == (name, size)
