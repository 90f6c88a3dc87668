"""The journal and a checkpoint each give back the space that wrote them."""

import contextlib
import random

import pytest

from outrider_core.rules.shared.outcomes import Invalid
from tests.core.harness import Harness

KEYS = "abcde"


def random_step(core, rng):
    task, key, agent = rng.choice(["", "t", "t/child"]), rng.choice(KEYS), rng.choice(["coder", "qa"])
    spender = {"task": task or "t", "agent": agent}
    write = {"key": key, "json": str(rng.random()), "overwrite": True, "ttl_seconds": rng.choice([0, 5, 50])}
    request_id = rng.choice(["", str(rng.randrange(50))])
    operation, fields = rng.choice(
        [
            ("put", {"task": task, "agent": agent, "request_id": request_id, **write}),
            ("transact", {"task": task, "writes": [write, {**write, "key": "z"}]}),
            ("delete", {"task": task, "key": key, "overwrite": True}),
            ("acquire_lock", {"task": task, "key": key, "agent": agent, "ttl_seconds": 7}),
            ("break_lock", {"task": task, "key": key}),
            ("reserve", {**spender, "tokens": 10, "ttl_seconds": 20}),
            ("charge", {**spender, "tokens": 3}),
            ("send", {**spender, "to": "lead", "text": rng.randbytes(20).hex()}),
            ("receive", {**spender, "agent": "lead", "max_messages": 1}),
        ]
    )
    with contextlib.suppress(Invalid):  # a request id used again
        getattr(core, operation)(**fields)
    core.advance(rng.choice([0, 0, 1]))


def observe(space):
    core = Harness()
    core.space = space

    def ask(name, **fields):
        return getattr(core, name)(**fields)

    seen = [space.world.size, space.world.receipts.copy()]
    for task in ("", "t", "t/child"):
        seen += [ask("list_entries", task=task), ask("list_locks", task=task)]
        seen += [ask("get_history", task=task, key=key) for key in KEYS]
        seen += [ask(name, task=task) for name in ("get_task", "get_cost", "get_trace") if task]
    return seen


@pytest.mark.parametrize("seed", range(8))
def test_replay_and_checkpoint_give_the_same_state_and_the_same_future(seed):
    core, rng = Harness(), random.Random(seed)
    core.open_task(name="t", limits={"tokens": 10**6, "turns": 10**6})
    core.open_task(task="t", name="child")
    for _ in range(400):
        random_step(core, rng)
    live, *recovered = spaces = core.space, core.replayed(), core.restored()
    for seconds in (0, 6, 60, 4_000):
        for space in spaces:
            space.tick(seconds, core.wall)
        for space in recovered:
            assert observe(space) == observe(live)
