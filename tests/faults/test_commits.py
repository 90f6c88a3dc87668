"""A disk that fails, hangs or fills under a running sidecar."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from outrider import Client, Refused, Unavailable
from tests.faults.disks import fault, faulty_disk, quick_to_notice_a_stall
from tests.faults.probes import MIB, call, connect, is_serving
from tests.support import eventually


def failure_of(channel, name, **fields):
    try:
        call(channel, name, **fields)
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"
    return ""


@pytest.mark.parametrize("how", ["fails", "fails after landing"])
def test_a_failed_commit_is_never_acknowledged_and_its_retry_counts_once(start, how):
    sidecar = start(faulty_disk)
    charge = {"task": "t", "tokens": 7, "serial": {"lane": "a", "number": 1}}
    with connect(sidecar) as channel:
        call(channel, "open_task", name="t")
        with fault(sidecar, how):
            failure = failure_of(channel, "charge", **charge)
        assert failure == "UNAVAILABLE: the space is being reloaded after a failure: disk I/O error"
        assert call(channel, "get_task", task="t").status.spent.tokens == (0 if how == "fails" else 7)
        call(channel, "charge", **charge)
        assert call(channel, "get_task", task="t").status.spent.tokens == 7


def test_health_says_not_serving_until_a_failed_space_is_loaded_again(start):
    sidecar = start(faulty_disk)
    with connect(sidecar) as channel:
        call(channel, "put", key="kept", json="1")
        with fault(sidecar, "unreadable"), fault(sidecar, "fails"):
            assert failure_of(channel, "put", key="lost", json="1")
            eventually(lambda: not is_serving(sidecar))
            assert failure_of(channel, "get", key="kept") == "UNAVAILABLE: disk I/O error"
        eventually(lambda: is_serving(sidecar))
        assert [entry.key for entry in call(channel, "list_entries").entries] == ["kept"]


def test_no_reply_read_refusal_or_watch_shows_a_write_that_is_not_committed(start):
    sidecar = start(faulty_disk)
    with connect(sidecar) as channel, ThreadPoolExecutor() as pool:
        revision = call(channel, "put", key="other", json="1").revision
        watch = pool.submit(call, channel, "watch", after_revision=revision, wait_seconds=30)
        with fault(sidecar, "hangs"):
            put = pool.submit(call, channel, "put", key="k", json="1")
            eventually(lambda: "DEADLINE" in failure_of(channel, "get", key="k", timeout=0.3))
            assert "DEADLINE" in failure_of(channel, "put", key="k", json="2", if_version=99, timeout=0.1)
            assert (put.done(), watch.done()) == (False, False)
        assert watch.result().changes[0].version == put.result().version


def test_while_a_commit_hangs_no_work_piles_up_and_no_lease_runs_out(start):
    sidecar = start(faulty_disk, quick_to_notice_a_stall)
    with connect(sidecar) as channel:
        token = call(channel, "acquire_lock", key="k", ttl_seconds=1.5).token
        with fault(sidecar, "hangs"):
            write = {"key": "busy", "json": "1", "overwrite": True, "timeout": 0.05}
            eventually(lambda: "the store has not finished a commit" in failure_of(channel, "put", **write))
            assert failure_of(channel, "put", key="turned away", json="1").startswith("UNAVAILABLE")
            time.sleep(1.5)
        eventually(lambda: not failure_of(channel, "get", key="k"))
        assert not call(channel, "renew_lock", key="k", token=token).HasField("refusal")
        assert not call(channel, "get", key="turned away").HasField("entry")


def test_a_nearly_full_disk_refuses_growth_but_not_reads_or_deletes(start):
    sidecar = start(faulty_disk)
    with Client(sidecar.address) as client, connect(sidecar) as channel:
        old = client.board.put("old", 1)
        keys = map(str, range(10**6))
        with fault(sidecar, "nearly full"):
            eventually(lambda: call(channel, "put", key=next(keys), json="1").HasField("refusal"))
            with pytest.raises(Refused, match="disk is nearly full"):
                client.board.put("new", 1)
            assert client.board.get("old") == old
            client.board.delete("old", if_version=old.version)
        eventually(lambda: not call(channel, "put", key="new", json="1").HasField("refusal"))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
@pytest.mark.parametrize("crash", [False, True], ids=["room is made", "it is killed"])
def test_when_the_disk_takes_no_more_the_caller_is_told_and_nothing_acknowledged_is_lost(start, crash):
    sidecar, acknowledged = start(), []
    usual = resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (MIB, usual[1]))
    with connect(sidecar) as channel:
        while not (failure := failure_of(channel, "put", key=f"{len(acknowledged):03}", data=bytes(100_000))):
            acknowledged.append(f"{len(acknowledged):03}")
    assert failure.startswith("UNAVAILABLE")
    assert f"{sidecar.store.name} failed: disk I/O error" in failure
    with Client(sidecar.address, timeout=0.3) as client, pytest.raises(Unavailable):
        client.board.put("too much", bytes(MIB))
    if crash:
        sidecar.restart()
    else:
        resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, usual)
    with Client(sidecar.address) as client:
        client.board.put("again", bytes(MIB))
        assert [entry.key for entry in client.board.list() if entry.key.isdigit()] == acknowledged != []
