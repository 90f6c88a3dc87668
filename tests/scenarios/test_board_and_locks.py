from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import Conflict, Locked
from tests.support import kill, start_agent


def test_of_two_writers_at_one_version_one_wins_and_the_other_learns_who(sidecar):
    task = sidecar.open_task()
    first, second = task.agent("first"), task.agent("second")
    read = first.board.put("notes", [])

    won = first.board.put("notes", ["mine"], if_version=read.version)
    with pytest.raises(Conflict) as conflict:
        second.board.put("notes", ["no, mine"], if_version=read.version)

    assert conflict.value.current == won
    assert conflict.value.current.writer == "first"


def test_eight_agents_appending_through_update_lose_nothing(sidecar):
    task = sidecar.open_task()

    def append(number):
        board = task.agent(f"agent-{number}").board
        for item in range(25):
            board.update("notes", lambda old, item=item: [*old, [number, item]], default=[])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(append, range(8)))

    assert sorted(task.board.get("notes").value) == [[number, item] for number in range(8) for item in range(25)]


def test_a_dead_holders_lock_passes_on_by_itself_with_a_higher_token(sidecar, shared_sidecar, space):
    other = sidecar.open_task("triage").agent("other")
    holder = start_agent(
        """
        import sys, time
        from outrider import Client
        with Client(*sys.argv[1:]).task("triage").agent("doomed").lock("ticket", ttl=2):
            print("locked")
            time.sleep(60)
        """,
        shared_sidecar.address,
        space,
    )
    kill(holder)

    with pytest.raises(Locked) as locked:
        other.board.put("ticket", "taken")
    with other.lock("ticket", wait=10) as lock:
        other.board.put("ticket", "taken")

    assert locked.value.holder == "doomed"
    assert 0 < locked.value.refusal.lock.expires_in <= 2
    assert lock.token > locked.value.refusal.lock.token
