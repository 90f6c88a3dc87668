import gc
import json
import random

import pytest

from outrider_core.native import board as native
from outrider_core.rules.board.board import versions
from tests.reference import board as reference

KEYS = ["a", "a/1", "a/2", "ab", "b", "é", "é/😀", "\x00"]


def facts(entries):
    return [entry and [getattr(entry, name) for name in reference.Entry.__slots__] for entry in entries]


@pytest.mark.parametrize("seed", range(10))
def test_the_board_and_its_feed_agree_with_the_reference(seed):
    rng = random.Random(seed)
    ours, theirs = native.Board("t"), reference.Board("t")
    feed, their_feed = native.Feed(5_000), reference.Feed(5_000)
    for version in range(1, 900):
        for key in rng.sample(KEYS, rng.randint(1, 3)):
            if rng.random() < 0.1 and theirs.latest(key):
                ours.erase(key)
                theirs.erase(key)
                continue
            value = rng.choice([None, b"", rng.randbytes(rng.randrange(300))])
            write = (key, value, rng.random() < 0.5, version, rng.choice(["", "qa"]), 1.5, 2.5, rng.randrange(4))
            feed.append(ours.write(*write))
            their_feed.append(theirs.write(*write))
        key, prefix, after = rng.choice(KEYS), rng.choice(["", *KEYS]), rng.choice(["", *KEYS])
        assert (ours.size, ours.live_keys, feed.floor) == (theirs.size, theirs.live_keys, their_feed.floor)
        assert facts([ours.get(key)]) == facts([theirs.get(key)])
        assert facts(versions(ours.latest(key))) == facts(theirs.histories.get(key, []))
        assert facts(ours.scan(prefix, after)) == facts(theirs.scan(prefix, after))
        assert all(ours.matches(key, read) == theirs.matches(key, read) for read in (0, version - 1, version))
        query = (max(version - rng.randrange(10), 0), rng.choice("ttu"), prefix, rng.randrange(2_000))
        (page, more), (their_page, their_more) = feed.since(*query), their_feed.since(*query)
        assert (facts(page), more) == (facts(their_page), their_more)


def test_entries_cost_the_garbage_collector_nothing():
    assert not gc.is_tracked(native.Board("").write("k", b"v", False, 1, "", 0, 0, 0))


@pytest.mark.parametrize(
    ("value", "depth"), [(1, 0), ([], 1), ([[], {"a": [1]}], 3), (["[[[{{"], 1), (['"[', "\\", ["\\\\"]], 2)]
)
def test_json_depth_ignores_brackets_in_strings(value, depth):
    assert native.json_depth(json.dumps(value).encode()) == depth
