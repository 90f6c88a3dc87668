"""Locks on prefixes, and on several keys at once."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider_core.rules.shared import Invalid
from outrider_core.state.waits import Waiter
from tests.core.harness import Harness
from tests.core.rules.flows import reason


class Locks(Harness):
    """A key that ends in a slash is asked for as a prefix."""

    def ask(self, who, key, *more, wait=0):
        fields = {"key": key, "more_keys": more, "prefix": key.endswith("/"), "wait_seconds": wait}
        return self.acquire_lock(agent=who, handle=who, **fields)

    def free(self, key):
        self.break_lock(key=key)

    def holders(self):
        return {lock.key: lock.holder for lock in self.list_locks().locks}


@pytest.fixture
def core():
    return Locks()


def test_a_prefix_binds_locks_and_writes_beneath_it_and_nothing_beside_it(core):
    token = core.ask("a", "src/auth/").token
    assert [reason(core.ask("b", key)) for key in ("src/auth/login.py", "src/auth/x/", "src/", "src/auth/")] == [
        "locked"
    ] * 4
    assert [reason(core.ask("b", key)) for key in ("src/auth", "src/author.py", "src/a")] == [None] * 3
    write = {"key": "src/auth/login.py", "json": "1", "overwrite": True}
    assert "everything under 'src/auth/' is locked by 'a'" in core.put(**write).refusal.message
    assert reason(core.transact(writes=[write])) == reason(core.delete(key=write["key"], overwrite=True)) == "locked"
    core.space = core.restored()
    assert reason(core.put(**write, fences=[{"key": "src/auth/", "token": token}])) is None
    core.advance(30)
    assert reason(core.put(**write, fences=[{"key": "src/auth/", "token": token}])) == "lock_lost"


def test_a_key_that_ends_in_a_slash_is_no_prefix_unless_asked(core):
    core.acquire_lock(key="src/")
    assert reason(core.ask("b", "src/a")) is None


def test_several_keys_are_taken_renewed_and_released_together(core):
    core.ask("a", "y")
    assert (reason(core.ask("b", "x", "y", "z")), core.holders()) == ("locked", {"y": "a"})
    lease = {"key": "x", "more_keys": ["z"], "token": core.ask("b", "x", "z").token}
    core.advance(20)
    core.renew_lock(**lease)
    core.advance(20)
    assert core.holders() == {"x": "b", "z": "b"}
    core.free("x")
    assert (reason(core.release_lock(**lease)), core.holders()) == ("lock_lost", {})
    with pytest.raises(Invalid, match="covered by 'a/' already"):
        core.ask("a", "a/", "a/b/")


def test_a_stream_of_locks_on_files_cannot_starve_one_who_waits_for_their_tree(core):
    core.ask("first", "src/a")
    early, tree, late = (
        core.ask("early", "src/a", wait=9),
        core.ask("tree", "src/", wait=9),
        core.ask("late", "src/b", wait=9),
    )
    assert all(isinstance(it, Waiter) for it in (early, tree, late))
    assert "'tree' is ahead in the queue" in core.ask("newcomer", "src/c").refusal.message
    assert list(core.list_locks().locks[0].waiters) == ["early", "tree"]
    for key, then in (("src/a", {"src/a": "early"}), ("src/a", {"src/": "tree"}), ("src/", {"src/b": "late"})):
        core.free(key)
        assert core.holders() == then


def test_a_holder_does_not_queue_behind_one_who_waits_for_it_and_others_go_on_when_that_one_leaves(core):
    core.ask("holder", "src/a")
    tree = core.ask("tree", "src/", wait=9)
    core.ask("late", "src/c", wait=9)
    assert reason(core.ask("holder", "src/b")) is None
    core.space.time_out(tree)
    assert core.holders() == {"src/a": "holder", "src/b": "holder", "src/c": "late"}


def test_a_deadlock_with_one_of_several_holders_is_refused_though_the_others_are_free(core):
    for who, key in (("free", "src/a"), ("stuck", "src/b"), ("tree", "docs/")):
        core.ask(who, key)
    assert isinstance(core.ask("tree", "src/", wait=9), Waiter)
    assert [wait.agent for wait in core.ask("stuck", "docs/x", wait=9).refusal.cycle] == ["stuck", "tree"]


NAMES = st.sampled_from("pqrs")
KEYS = st.sampled_from([("a/1",), ("a/2",), ("b/1",), ("a/",), ("b/",), ("a/1", "b/1"), ("a/x/",), ("a/x/1",)])


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(NAMES, KEYS | st.none()), max_size=25))
def test_no_two_leases_overlap_and_every_wait_that_is_let_in_can_end(moves):
    core = Locks()

    def is_waiting(who):
        return who in core.space.world.waits.by_handle

    def let_go(who):
        while key := next((key for key, holder in core.holders().items() if holder == who), None):
            core.free(key)

    for who, keys in moves:
        if not is_waiting(who):
            core.ask(who, *keys, wait=9) if keys else let_go(who)
        held = core.holders()
        assert not any(one != other and one.endswith("/") and other.startswith(one) for one in held for other in held)
    for who in "pqrs" * 5:
        if not is_waiting(who):
            let_go(who)
    assert core.space.world.waits.count == 0


@pytest.mark.parametrize("later", [("a/1", "a/2"), ("a/",)], ids=["several keys", "a prefix"])
@pytest.mark.parametrize("ending", ["released", "lapsed"])
def test_when_several_keys_are_freed_at_once_the_first_waiter_goes_first(core, later, ending):
    token = core.ask("holder", "a/1", "a/2").token
    core.ask("early", "a/2", wait=99)
    core.ask("late", *later, wait=99)
    core.release_lock(key="a/1", more_keys=["a/2"], token=token) if ending == "released" else core.advance(30)
    assert core.holders() == {"a/2": "early"}
