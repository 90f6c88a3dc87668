import contextlib
import sqlite3

import pytest

from outrider_core.engine.space import Commit
from outrider_server.errors import StartupError, StoreError
from outrider_server.stores import open_store
from outrider_server.stores.base import Position, Stored


@pytest.fixture
async def path(tmp_path):
    """A closed store whose spaces `a` and `b` have three commits each."""
    async with opened(path := tmp_path / "outrider.db") as store:
        for space in "ab":
            for sequence in (1, 2, 3):
                await store.append(space, sequence, Commit(sequence, 0.0, b"commit%d" % sequence, []))
    return path


@contextlib.asynccontextmanager
async def opened(path):
    store = await open_store(str(path))
    try:
        yield store
    finally:
        await store.close()


def alter(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


async def test_a_checkpoint_counts_only_once_it_is_finished(path):
    async with opened(path) as store:
        before = await store.load("a")
        for part in range(3):
            await store.write_chunk("a", 1, part, b"abandoned")
    async with opened(path) as store:
        assert await store.load("a") == before
        await store.write_chunk("a", 2, 0, b"whole")
        await store.finish_checkpoint("a", Position(2, 2, 0.0), 1)
        while await store.prune("a"):
            pass
    async with opened(path) as store:
        assert await store.load("a") == Stored(Position(2, 2, 0.0), [b"whole"], before.journal[2:])
        assert await store.load("b") == before


async def test_a_commit_is_never_overwritten(path):
    async with opened(path) as store:
        with pytest.raises(StoreError):
            await store.append("a", 3, Commit(3, 0.0, b"other", []))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("UPDATE journal SET events = x'00' WHERE revision = 2", "commit 2 of space 'a' fails its checksum"),
        ("DELETE FROM journal WHERE revision = 2", "commit 2 of space 'a' is missing"),
        ("UPDATE spaces SET parts = 2", "0 of its 2 parts"),
    ],
)
async def test_damage_is_reported_and_never_loaded(path, damage, cause):
    alter(path, damage)
    async with opened(path) as store:
        with pytest.raises(StoreError, match=cause):
            await store.load("a")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: alter(path, "PRAGMA user_version = 999"), "format 999"),
        (lambda path: alter(path, "PRAGMA application_id = 1"), "another program's"),
        (lambda path: path.write_bytes(b"notes, and not a database\n" * 9), "not a database"),
        (lambda path: path.write_bytes(b""), "it has held data"),
    ],
)
async def test_a_file_that_is_not_ours_to_read_is_refused_and_left_alone(path, spoil, cause):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StartupError, match=cause):
        await open_store(str(path))
    assert path.read_bytes() == before
