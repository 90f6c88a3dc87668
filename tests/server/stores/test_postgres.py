"""What a store must do when others share it."""

import asyncio
import logging
from urllib.parse import quote

import asyncpg
import pytest

from outrider_core.engine.archive import ArchivedTask
from outrider_core.engine.space import Commit
from outrider_server.errors import StartupError, StoreError
from outrider_server.stores import open_store
from outrider_server.stores.base import Deposed, OwnedElsewhere, Position
from tests.history.link import Link
from tests.postgres import SOCKET, Postgres, require_postgres

COMMIT = Commit(1, 0.0, b"events", [])


@pytest.fixture
async def join():
    stores = []

    async def open_and_join(url):
        stores.append(store := await open_store(url))
        await store.roster.join(f"host{len(stores)}:7411", False)
        return store

    yield open_and_join
    for store in stores:
        await store.close()


async def test_sidecars_that_start_at_once_make_one_schema(database, join):
    stores = await asyncio.gather(*(join(database) for _ in range(8)))
    assert len({store.roster.peer_secret for store in stores}) == 1


async def test_of_those_who_claim_a_space_at_once_one_wins_and_the_rest_are_told_who(database, join):
    stores = [await join(database) for _ in range(6)]
    outcomes = await asyncio.gather(*(store.load("a") for store in stores), return_exceptions=True)
    (winner,) = (store for store, outcome in zip(stores, outcomes, strict=True) if not isinstance(outcome, Exception))
    assert [outcome.owner for outcome in outcomes if isinstance(outcome, OwnedElsewhere)] == [winner.roster.me] * 5


@pytest.mark.parametrize(
    "write",
    [
        lambda store: store.append("a", 2, COMMIT),
        lambda store: store.append("a", 2, COMMIT._replace(archived=[ArchivedTask("t", 1, 0.0, b"", b"tree")])),
        lambda store: store.confirm("a"),
        lambda store: store.write_chunk("a", 1, 0, b"chunk"),
        lambda store: store.finish_checkpoint("a", Position(1, 1, 0.0), 0),
    ],
    ids=["append", "archive", "confirm", "chunk", "checkpoint"],
)
async def test_a_deposed_owner_writes_nothing(postgres, database, join, write):
    old, new = await join(database), await join(database)
    await old.load("a")
    await old.append("a", 1, COMMIT)
    await old.roster.leave()
    before = await new.load("a")
    with pytest.raises(Deposed):
        await write(old)
    assert (await new.load("a"), await new.look_up("a", ["t"])) == (before, {"t": None})
    assert postgres.sql("SELECT count(*) FROM outrider.chunks", database) == "0"


async def test_a_commit_that_meets_a_takeover_in_progress_waits_for_it_and_is_refused(database, join):
    old = await join(database)
    await old.load("a")
    taker = await asyncpg.connect(database)
    await taker.execute("BEGIN; UPDATE outrider.spaces SET epoch = epoch + 1")
    committing = asyncio.create_task(old.append("a", 1, COMMIT))
    while not await taker.fetchval("SELECT true FROM pg_locks WHERE NOT granted"):
        await asyncio.sleep(0.01)
    await taker.execute("COMMIT")
    await taker.close()
    with pytest.raises(Deposed):
        await committing


async def test_a_living_owner_keeps_a_space_for_its_tenure_and_learns_when_it_is_seized(postgres, database, join):
    old, new = await join(database), await join(database)
    await old.load("a")
    assert not await new.roster.seize("a", old.roster.me)
    postgres.sql("UPDATE outrider.spaces SET claimed = now() - interval '1 minute'", database)
    assert await new.roster.seize("a", old.roster.me)
    assert (await old.roster.beat(), await old.roster.owned(), await new.roster.owned()) == (1, set(), {"a"})


async def test_a_database_that_went_back_in_time_is_noticed_and_named(postgres, database, join, caplog):
    store = await join(database)
    await store.load("a")
    for sequence in (1, 2):
        await store.append("a", sequence, COMMIT)
    postgres.sql("DELETE FROM outrider.journal WHERE sequence = 2; UPDATE outrider.spaces SET head = 1", database)
    with pytest.raises(Deposed):
        await store.confirm("a")
    with caplog.at_level(logging.ERROR):
        await store.load("a")
    assert "has lost 1 acknowledged commits of space 'a'" in caplog.text


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("UPDATE outrider.journal SET events = 'other'", "fails its checksum"),
        ("DELETE FROM outrider.journal WHERE sequence = 1", "commit 1 of space 'a' is missing"),
        ("DELETE FROM outrider.journal WHERE sequence = 2", "does not end at commit 2"),
    ],
)
async def test_damage_is_refused_with_its_cause(postgres, database, join, damage, cause):
    store = await join(database)
    await store.load("a")
    for sequence in (1, 2):
        await store.append("a", sequence, COMMIT)
    postgres.sql(damage, database)
    with pytest.raises(StoreError, match=cause):
        await store.load("a")


async def test_a_commit_whose_wait_for_a_standby_was_cancelled_is_not_acknowledged(join):
    require_postgres()
    with Postgres("fsync=off", "client_min_messages=error") as server:
        store = await join(url := server.new_database())
        await store.load("a")
        server.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        server.stop()
        server.start()
        store.roster.give_up()
        committing = asyncio.create_task(store.append("a", 1, COMMIT))
        cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        while not await asyncio.to_thread(server.sql, cancel):
            assert not committing.done()
        with pytest.raises(StoreError, match="stopped waiting for its standby"):
            await committing
        assert server.sql("SELECT count(*) FROM outrider.journal", url) == "1"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("UPDATE outrider.store SET format = 99", "it is in format 99.*upgrade Outrider"),
        ("DROP TABLE outrider.store", "another program's tables"),
    ],
)
async def test_a_schema_that_this_release_does_not_know_is_left_alone(postgres, database, change, cause):
    await (await open_store(database)).close()
    postgres.sql(change, database)
    with pytest.raises(StartupError, match=cause):
        await open_store(database)


async def test_a_role_that_owns_only_the_schema_is_enough(postgres, database, join):
    postgres.sql("CREATE ROLE lowly LOGIN; CREATE SCHEMA outrider AUTHORIZATION lowly", database)
    store = await join(database.replace("outrider@", "lowly@"))
    await store.load("a")
    await store.append("a", 1, COMMIT)
    assert await store.spaces() == ["a"]


async def test_a_sidecar_takes_no_space_once_a_newer_release_has_migrated_the_store(postgres, database, join):
    store = await join(database)
    postgres.sql("UPDATE outrider.store SET format = 99", database)
    with pytest.raises(StoreError, match=r"cannot take space 'a'.*upgrade Outrider"):
        await store.load("a")
    assert await store.roster.owned() == set()


async def test_a_sidecar_out_of_touch_takes_no_space_until_a_heartbeat_lands(database, join):
    store = await join(database)
    store.roster.give_up()
    with pytest.raises(StoreError, match="lost touch"):
        await store.load("a")
    await store.roster.beat()
    assert (await store.load("a")).journal == []


async def test_only_a_spaces_owner_ends_its_retention(database, join):
    owner, other = await join(database), await join(database)
    await owner.load("a")
    await owner.append("a", 1, COMMIT._replace(archived=[ArchivedTask("t", 1, 0.0, b"", b"tree")]))
    assert (await other.forget_archived(10), await owner.forget_archived(10)) == ({}, {"a": 1})


async def test_a_silent_host_in_the_url_is_passed_over(postgres, database, join, tmp_path):
    async with Link(postgres.socket, tmp_path / SOCKET) as silent:
        silent.swallows_all = True
        hosts = ",".join(quote(str(folder), safe="") for folder in (tmp_path, postgres.folder))
        store = await join(database.partition("?")[0].replace("@/", f"@{hosts}/"))
        assert await store.roster.beat() == 0


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://me:hunter2@/db?host=/nonexistent", "no such file: its socket"),
        ("postgresql://me:hunter2@/db?host=/nonexistent&sslmode=strict", "`sslmode` parameter must be one of"),
        ("postgresql://me:hunter2@%2Fnonexistent,/db", "not of the form"),
        ("postgresql://me:hunter2@%2Fnonexistent:99999/db", "not of the form"),
        ("postgresql:/me:hunter2@/db", "starts with postgresql://"),
        ("host=/nonexistent password=hunter2", "starts with postgresql://"),
        ("postgresql://me:hunter2/x@/db?host=/nonexistent", "percent-encoded"),
        ("mysql://me:hunter2@/db", "not a mysql:// URL"),
    ],
)
async def test_a_store_that_cannot_be_opened_says_why_without_its_password(url, cause):
    with pytest.raises(StartupError, match=cause) as refused:
        await open_store(url)
    assert "hunter2" not in str(refused.value)
