"""The fast path must be indistinguishable from the handlers."""

import random

import pytest

from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.engine import space as space_module
from outrider_core.engine.dispatch import command_at, commands_of
from outrider_core.engine.space import Lookup
from outrider_core.fastpath.wire import scan
from outrider_core.settings import Limits, Settings
from tests.core.harness import Harness

VALUES = ['{"a": 1}', '"đủ 够"', "[[[[1]]]]", "NaN", "1e999", "", "{", '"' + "x" * 400 + '"', '"' + "y" * 900 + '"']


def random_call(rng, world):
    task = rng.choice(["", "big", "big", "big", "small", "small/child", "nowhere"])
    who = {"task": task, "agent": rng.choice([*"aaabbb", "", "é" * 30]), "handle": rng.choice(["", "h"])}
    key = rng.choice(["k", "k", "l", "m", "", "长" * 20, f"new-{rng.randrange(999)}"])
    scope = world.tasks.get(task, world.shared)
    entry, holds = scope.board.get(key), list(getattr(scope, "holds", ()))
    value = (
        {"json": rng.choice(VALUES + VALUES[:2] * 4)} if rng.random() < 0.7 else {"data": rng.choice([b"", b"\xff\0"])}
    )
    condition = rng.choice(
        [{}, {"overwrite": True}, {"overwrite": False}, {"if_version": entry.version if entry else 7}]
    )
    tokens = rng.choice([0, 5, 5, 5, 40, 40, 300, 300, -1, 2**62, None])
    ttl = rng.choice([0, 0, 0, 0.5, 0.5, 30, -1, float("nan")])
    return rng.choices(
        [
            {"put": {**who, "key": key, **value, **condition}},
            {"reserve": {**who, "tokens": tokens, "ttl_seconds": ttl, "model": rng.choice(["", "", "", "m"])}},
            {"settle": {**who, "tokens": tokens, "hold": rng.choice([*holds, 1])}},
            {"acquire_lock": {**who, "key": key, "ttl_seconds": 0.5}},
            {"send": {**who, "to": "b", "text": f"item {rng.randrange(10**6)}", "tokens": 0}},
            {"delete": {**who, "key": key, "overwrite": True}},
            {rng.choice(["pause", *["unpause"] * 20]): {"agent": "a"}},
        ],
        weights=[30, 15, 15, 1, 2, 3, 1],
    )[0]


def prepared(settings):
    harness = Harness(settings)
    harness.open_task(name="big", limits={"tokens": 10**6, "turns": 10**6})
    harness.open_task(name="small", limits={"tokens": 3_000, "turns": 8})
    harness.open_task(task="small", name="child")
    return harness


def apply(harness, batch, commands):
    lookup = Lookup(dict.fromkeys(harness.space.missing(commands)))
    response = BatchResponse.FromString(harness.space.apply_batch(batch, commands, lookup))
    woken = [outcome for _, outcome in harness.space.woken]
    harness.space.woken.clear()
    harness.commit()
    return response, woken, harness.journal[-1]


@pytest.mark.parametrize("seed", range(6))
def test_it_gives_the_replies_and_events_that_the_handlers_give(seed, monkeypatch):
    rng, taken = random.Random(seed), []
    limits = Limits(name_bytes=50, value_bytes=500, json_depth=3, space_bytes=rng.choice([400_000, 10**8]))
    fast, slow = prepared(Settings(limits=limits)), prepared(Settings(limits=limits))

    def counting(call, commands, start, run_fast=space_module.run_fast):
        index, results = run_fast(call, commands, start)
        taken.append(index - start)
        return index, results

    monkeypatch.setattr(space_module, "run_fast", counting)
    for _ in range(150):
        batch = BatchRequest(calls=[random_call(rng, slow.space.world) for _ in range(rng.randrange(1, 30))])
        seconds = rng.choice([0, 0.01, 0.3])
        for harness in (fast, slow):
            harness.advance(seconds)
            harness.watch(task="big", prefix="m", wait_seconds=9)
            harness.reserve(task="small", tokens=900, ttl_seconds=0.2, wait_seconds=9)

        by_handlers = apply(slow, batch, [command_at(batch, index) for index in range(len(batch.calls))])
        assert apply(fast, batch, commands_of(batch, batch.SerializeToString(), 1_000)) == by_handlers

    assert sum(taken) > 100


def test_a_batch_cut_short_is_never_read_past_its_end():
    whole = BatchRequest(calls=[{"put": {"key": "k", "json": "1"}}, {"put": {"key": "l", "data": b"2"}}])
    valid = whole.SerializeToString()

    assert all(scan(valid))
    assert [len(found) for cut in range(len(valid)) if (found := scan(valid[:cut])) is not None] == [0, 1]
