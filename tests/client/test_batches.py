import pytest

from outrider import Conflict, InvalidCall
from outrider.models import Put


def test_each_write_of_put_many_succeeds_or_is_refused_by_itself(sidecar):
    taken = sidecar.board.put("taken", 1)

    first, second, third = sidecar.board.put_many([Put("a", b"x"), Put("taken", 2), Put("b", {"n": 1}, ttl=60)])

    assert first == sidecar.board.get("a")
    assert isinstance(second, Conflict)
    assert second.current == taken
    assert third.version == sidecar.board.get("b").version


async def test_put_many_takes_more_writes_and_bytes_than_one_batch_holds(async_sidecar):
    puts = [Put(f"key-{number:04}", bytes(1_500_000 if number % 400 == 0 else 10)) for number in range(2_500)]

    entries = await async_sidecar.board.put_many(puts)

    assert [entry.key for entry in entries] == [put.key for put in puts]
    assert await async_sidecar.board.list() == entries
    assert await async_sidecar.board.put_many([]) == []


async def test_a_malformed_write_in_put_many_is_raised(async_sidecar):
    with pytest.raises(InvalidCall, match="key is required"):
        await async_sidecar.board.put_many([Put("fine", 1), Put("", 1)])
