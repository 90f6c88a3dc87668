"""What every store must do."""

import pytest

from outrider_core.engine.archive import ArchivedTask
from outrider_core.engine.space import Commit
from outrider_core.state.events import Unreported
from outrider_server.errors import StoreError
from outrider_server.stores import open_store
from outrider_server.stores.base import Position, SpaceStart, Stored
from outrider_server.stores.usage import ALL_LABELS, DAY, NO_LABEL, Question, shape_of

ODD_NAME = "b'; -- \0 é" + "".join(f"{number:x}" for number in range(2_000))


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("database")
    return "memory" if request.param == "memory" else str(tmp_path / "outrider.db")


@pytest.fixture
async def store(location):
    """It owns the spaces that the tests write to."""
    store = await open_store(location)
    if store.shared:
        await store.roster.join("unix:nowhere", False)
    for space in ("a", ODD_NAME):
        await store.load(space)
    yield store
    await store.close()


def archiving(*rows):
    return Commit(1, 0.0, b"", [ArchivedTask(*row) for row in rows])


async def test_an_unknown_space_is_empty(store):
    assert await store.load("new") == Stored(Position(0, 0, 0.0), [], [])
    assert await store.look_up("new", ["t"]) == {"t": None}
    assert await store.browse("new", 100, 10) == []
    assert await store.spaces() == []


async def test_a_durable_store_keeps_each_spaces_commits_in_order(store):
    for sequence in (1, 2):
        for space in ("a", ODD_NAME):
            await store.append(space, sequence, Commit(10 * sequence, 0.5, f"{space}{sequence}".encode(), []))
    kept = [(Position(1, 10, 0.5), b"a1"), (Position(2, 20, 0.5), b"a2")]
    assert (await store.load("a")).journal == (kept if store.durable else [])


async def test_archived_tasks_are_found_browsed_and_taken_back(store):
    await store.append("a", 1, archiving(*((f"t{n}", n, 0.0, b"status%d" % n, b"tree%d" % n) for n in (1, 2, 3))))
    assert await store.look_up("a", ["t1", "t9"]) == {"t1": (b"tree1", b""), "t9": None}
    assert await store.look_up("b", ["t1"]) == {"t1": None}
    assert await store.browse("a", 3, 1) == [(2, b"status2")]
    await store.append("a", 2, archiving(("t2", 2, 0.0, b"", None)))
    assert await store.browse("a", 9, 9) == [(3, b"status3"), (1, b"status1")]


async def test_retention_forgets_only_what_ended_before_it(store):
    await store.append("a", 1, archiving(*((f"t{n}", n, float(n), b"", b"tree") for n in range(200))))
    while await store.forget_archived(198):
        pass
    assert [number for number, _ in await store.browse("a", 999, 999)] == [199, 198]


async def test_a_replacement_that_fails_midway_changes_nothing(store):
    async def pieces():
        yield SpaceStart("b", Position(0, 0, 0.0), False)
        raise OSError("the backup's disk is gone")

    await store.append("a", 1, archiving(("t", 1, 0.0, b"", b"tree")))
    if store.shared:
        await store.roster.leave()
    with pytest.raises((OSError, StoreError), match="gone"):
        await store.replace(pieces())
    assert (await store.spaces(), await store.look_up("a", ["t"])) == (["a"], {"t": (b"tree", b"")})


async def test_an_archived_task_is_replaced_by_its_next_ending_whatever_its_name(store):
    await store.append("a", 1, archiving((ODD_NAME, 1, 0.0, b"first", b"tree1")))
    await store.append("a", 2, archiving((ODD_NAME, 1, 1.0, b"second", b"tree2")))
    assert await store.look_up("a", [ODD_NAME]) == {ODD_NAME: (b"tree2", b"")}
    assert await store.browse("a", 9, 9) == [(1, b"second")]


async def test_a_checkpoint_counts_only_once_finished_and_then_replaces_the_journal_before_it(store):
    for sequence in (1, 2, 3):
        await store.append(
            "a", sequence, Commit(sequence, 0.0, b"%d" % sequence, [ArchivedTask("t", 1, 0.0, b"", b"t")])
        )
    for part, chunk in enumerate((b"x", b"y")):
        await store.write_chunk("a", 2, part, chunk)
    assert (await store.load("a")).chunks == []
    await store.finish_checkpoint("a", Position(2, 2, 0.0), 2)
    while await store.prune("a"):
        pass
    rest = [(Position(3, 3, 0.0), b"3")] if store.durable else []
    assert await store.load("a") == Stored(Position(2, 2, 0.0), [b"x", b"y"], rest)


async def test_a_purge_marks_its_space_until_it_is_scrubbed(store):
    await store.append("a", 1, archiving(("t", 1, 0.0, b"", b"totals", True)))
    assert (await store.load("a")).unscrubbed == store.durable
    if store.durable:
        await store.scrub("a", 1)
        assert not (await store.load("a")).unscrubbed


async def test_forgetting_a_label_leaves_the_total_and_other_values_and_spaces(store):
    spent = [Unreported((("customer", name),), ((0, "agent", "model", 5, 7),)) for name in ("acme", "acme2")]
    for space in ("a", ODD_NAME):
        await store.append(space, 1, Commit(1, 0.0, b"", [], spent))

    await store.forget_usage("a", [("customer", "acme")])

    for shape in (shape_of(["customer"]), ALL_LABELS):
        found = await store.usage(Question([NO_LABEL, shape], [], 0, DAY))
        assert {it.labels.get("customer"): it.tokens for it in found} == {None: 20, "acme": 5, "acme2": 10}
