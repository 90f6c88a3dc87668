"""One caller's heavy work, or a frozen sidecar, must not cost the others anything. The times are in benchmarks/."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from outrider import Client, Refused
from outrider_server.stores.sqlite import rebuild
from tests.faults.probes import MIB
from tests.limits.plain import PlainCaller, accepted
from tests.support import eventually

COSTLY_LOOP = """
workflows:
  default:
    limits: {visits: 1000}
    stages:
      NEW: [{condition: "all(item >= 0 for item in ctx.payload['items'])", goto: NEW}, {goto: DONE}]
"""


def bytes_moved(sidecar):
    if not (counts := Path(f"/proc/{sidecar.process.pid}/io")).exists():
        pytest.skip("only Linux counts another process's reads and writes")
    return sum(map(int, re.findall(r"[rw]char: (\d+)", counts.read_text())))


def test_calls_on_a_large_finished_task_neither_read_nor_write_it_whole(start):
    sidecar = start()
    task = sidecar.client.open_task()
    holds = [task.agent("coder").reserve(10) for _ in range(10)]
    for number in range(8):
        task.board.put(str(number), os.urandom(MIB))
    task.board.put("small", 1)
    task.finish()
    sidecar.restart()
    task.status()
    time.sleep(0.5)  # for the checkpoint that follows a start
    before = bytes_moved(sidecar)
    for hold in holds:
        assert task.board.get("small").value == 1
        hold.settle(30)
    assert bytes_moved(sidecar) - before < 4 * MIB
    sidecar.restart()
    assert task.status().spent.tokens == 300


def test_a_costly_goto_loop_is_stopped_long_before_its_visits_are_used(start):
    task = start(COSTLY_LOOP).client.start(payload={"items": list(range(10_000))})
    eventually(lambda: task.status().state == "suspended")
    with pytest.raises(Refused, match="`goto` is looping"):
        task.result()
    assert sum(entry.kind == "decision" for entry in task.trace()) < 50


def slow_rewrites():
    step = rebuild.Rebuild.step
    rebuild.Rebuild.step = lambda self: time.sleep(0.05) or step(self)


def test_other_spaces_are_served_while_a_purge_rewrites_the_store_and_lose_no_write(start):
    sidecar = start("", slow_rewrites)
    for number in range(20):
        (task := sidecar.client.open_task()).board.put("k", b"swordfish" if number == 19 else bytes(MIB))
        task.finish()
    with Client(sidecar.address, "quiet") as quiet, ThreadPoolExecutor() as pool:
        purging, written = pool.submit(task.purge), 0
        while not purging.done():
            quiet.board.put(str(written := written + 1), 1)
        purging.result()
        sidecar.restart()
        assert len(quiet.board.list()) == written > 8
    assert not any(b"swordfish" in file.read_bytes() for file in sidecar.folder.glob("outrider.db*"))


def test_a_lease_does_not_run_down_while_the_sidecar_is_frozen(start):
    sidecar = start()
    with PlainCaller(sidecar.address) as call:
        token = call.acquire_lock(key="k", ttl_seconds=2).token
        sidecar.send(signal.SIGSTOP)
        time.sleep(3)
        sidecar.send(signal.SIGCONT)
        accepted(call.renew_lock(key="k", token=token))
        eventually(lambda: not call.list_locks().locks)
