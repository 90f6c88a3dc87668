"""The wait-for graph, judged against a model that plays each situation out instead of searching a graph."""

import random
from collections import Counter
from typing import NamedTuple

import pytest

from outrider.v1.common_pb2 import REASON_DEADLOCK
from outrider_core.rules.tasks.deadlock import LIVE_SECONDS
from outrider_core.settings import Settings
from outrider_core.state.waits import Waiter
from tests.core.harness import Harness

LONG = 100_000
SEEDS = 150
# Each child task, and the agent that opens it.
OPENERS = {"job/left": "ann", "job/right": "bob", "job/left/deep": "cy"}
NAMES = {"job": ["ann", "bob", "eve"], "job/left": ["cy", "di"], "job/right": ["flo"], "job/left/deep": ["gus"]}


class Handle(NamedTuple):
    task: str
    agent: str
    handle: str


class Model:
    def __init__(self):
        self.seen = set()
        self.holders = {}
        self.waits = {}

    def is_ended_by(self, wait, running):
        kind, task, name = wait
        if kind == "lock":
            return self.holders[task, name] in running
        able = {handle for handle in self.seen if handle.task == task and name in ("", handle.agent)}
        return kind == "anyone" or not able or bool(able & running)

    def could_end(self, handle, wait):
        """Every handle that runs does all it can for the others, until that frees no more."""
        waits = {**self.waits, handle: wait}
        running = self.seen - waits.keys()
        while freed := {who for who, what in waits.items() if who not in running and self.is_ended_by(what, running)}:
            running |= freed
        return handle in running


class Team:
    """Random handles doing random things, to a space and to the model alike."""

    def __init__(self, seed):
        self.random, self.model, self.harness = random.Random(seed), Model(), Harness()
        self.parked, self.tokens, self.outcomes = {}, {}, Counter()
        self.handles = [
            Handle(task, agent, f"{agent}-{replica}")
            for task, agents in NAMES.items()
            for agent in agents
            for replica in range(self.random.choice([1, 1, 1, 2, 3]))
        ]
        self.harness.open_task(name="job", limits={"turns": LONG})
        for child, opener in OPENERS.items():
            parent, _, name = child.rpartition("/")
            self.harness.open_task(task=parent, name=name, agent=opener)

    def step(self):
        free = [handle for handle in self.handles if handle not in self.model.waits]
        if not free or (self.parked and self.random.random() < 0.08):
            self.harness.space.time_out(self.random.choice(list(self.parked)))
        else:
            handle = self.random.choice(free)
            self.model.seen.add(handle)
            self.harness.heartbeat(**handle._asdict())
            (act,) = self.random.choices([self.lock, self.release, self.listen, self.join, self.speak], [6, 1, 4, 2, 1])
            act(handle)
        while self.harness.space.woken:
            waiter, response = self.harness.space.woken.pop(0)
            handle = self.parked.pop(waiter)
            self.took(handle, self.model.waits.pop(handle), response)

    def took(self, handle, wait, response):
        if getattr(response, "token", 0):
            self.model.holders[wait[1:]], self.tokens[wait[1:]] = handle, response.token
        if ids := [message.id for message in getattr(response, "messages", ())]:
            self.harness.acknowledge(task=handle.task, agent=handle.agent, ids=ids)

    def ask(self, handle, wait, operation, **fields):
        outcome = operation(**{**handle._asdict(), **fields}, wait_seconds=LONG)
        if isinstance(outcome, Waiter):
            assert self.model.could_end(handle, wait), f"{handle} was left to wait for ever for {wait}"
            self.parked[outcome], self.model.waits[handle] = handle, wait
            self.outcomes[wait[0], "parked"] += 1
        elif outcome.refusal.reason == REASON_DEADLOCK:
            assert not self.model.could_end(handle, wait), f"{handle} was refused {wait}, which could end"
            cycle = list(outcome.refusal.cycle)
            assert [link.blocked_by for link in cycle] == [link.agent for link in cycle[1:] + cycle[:1]]
            assert (cycle[0].agent, cycle[0].kind) == (handle.agent, wait[0])
            self.outcomes[wait[0], "refused"] += 1
        else:
            assert not outcome.HasField("refusal")
            self.took(handle, wait, outcome)

    def lock(self, handle):
        task, key = self.random.choice([handle.task, ""]), self.random.choice("xyz")
        self.ask(handle, ("lock", task, key), self.harness.acquire_lock, task=task, key=key, ttl_seconds=LONG)

    def release(self, handle):
        for task, key in [lock for lock, holder in self.model.holders.items() if holder == handle]:
            del self.model.holders[task, key]
            self.harness.release_lock(task=task, key=key, token=self.tokens[task, key])

    def children_of(self, handle):
        return [child for child, opener in OPENERS.items() if opener == handle.agent]

    def contact(self, handle):
        """Someone that it can talk with: the name it uses, and that agent's task and own name."""
        found = [(agent, handle.task, agent) for agent in NAMES[handle.task]]
        if opener := OPENERS.get(handle.task):
            found.append((opener, handle.task.rpartition("/")[0], opener))
        for child in self.children_of(handle):
            found += [(f"{child.rpartition('/')[2]}/{agent}", child, agent) for agent in NAMES[child]]
        return self.random.choice(found)

    def listen(self, handle):
        sender, task, agent = self.contact(handle)
        if self.random.random() < 0.1:
            self.ask(handle, ("anyone", "", ""), self.harness.receive)
        else:
            self.ask(handle, ("reply", task, agent), self.harness.receive, sender=sender)

    def join(self, handle):
        for child in self.children_of(handle):
            self.ask(handle, ("task", child, ""), self.harness.get_task, task=child)

    def speak(self, handle):
        text = f"Order {self.random.getrandbits(40)} is ready."
        assert self.harness.send(**handle._asdict(), to=self.contact(handle)[0], text=text, tokens=0).allowed


def test_exactly_the_waits_that_could_never_end_are_refused():
    outcomes = Counter()
    for seed in range(SEEDS):
        team = Team(seed)
        try:
            for _ in range(120):
                team.step()
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
        outcomes += team.outcomes
        for waiter in team.parked:
            team.harness.space.abandon(waiter)
        waits = team.harness.space.world.waits
        assert not any([waits.count, waits.by_handle, waits.by_topic, waits.waiting_handles])

    assert min(outcomes[kind, how] for kind in ("lock", "reply", "task") for how in ("parked", "refused")) >= 20


@pytest.fixture
def harness():
    harness = Harness()
    harness.open_task(name="job")
    return harness


def awaits(harness, handle, sender, task="job"):
    """Whether the wait was let stand. A handle's first letter is its agent's name."""
    outcome = harness.receive(task=task, agent=handle[0], handle=handle, sender=sender, wait_seconds=LONG)
    return isinstance(outcome, Waiter)


def test_a_replica_that_has_gone_quiet_no_longer_counts(harness):
    harness.heartbeat(task="job", agent="b", handle="b2")
    harness.advance(LIVE_SECONDS + 1)

    assert awaits(harness, "a1", "b")
    assert not awaits(harness, "b1", "a")


def test_a_replica_in_a_long_wait_for_anyone_still_counts(harness):
    assert awaits(harness, "b2", "")
    harness.advance(LIVE_SECONDS + 1)

    assert awaits(harness, "a1", "b")
    assert awaits(harness, "b1", "a")


def test_a_message_that_may_be_delivered_again_keeps_a_wait_open(harness):
    harness.send(task="job", agent="b", handle="b1", to="a", text="Hello.")
    harness.receive(task="job", agent="a", handle="a1")

    assert awaits(harness, "a1", "b")
    assert awaits(harness, "b1", "a")


def test_once_that_message_is_acknowledged_the_wait_depends_on_its_sender(harness):
    sent = harness.send(task="job", agent="b", handle="b1", to="a", text="Hello.")
    harness.receive(task="job", agent="a", handle="a1")
    assert awaits(harness, "a1", "b")
    harness.acknowledge(task="job", agent="a", handle="a1", ids=sent.message_ids)

    assert not awaits(harness, "b1", "a")


def test_shadow_mode_records_a_deadlock_and_lets_it_wait():
    harness = Harness(Settings(mode="shadow"))
    harness.open_task(name="job")

    assert [awaits(harness, handle, sender) for handle, sender in (("a1", "b"), ("b1", "a"), ("c1", "a"))] == [True] * 3
    (stop,) = harness.get_task(task="job").status.stops
    assert (stop.reason, stop.shadow, stop.count) == (REASON_DEADLOCK, True, 2)


def test_a_suspended_child_can_be_awaited_since_a_decision_may_end_it(harness):
    harness.open_task(task="job", name="part", agent="a", handle="a1", limits={"turns": 0})
    harness.send(task="job/part", agent="b", handle="b1", to="a", text="Which folder?")
    assert awaits(harness, "b1", "a", task="job/part")

    assert isinstance(harness.get_task(task="job/part", agent="a", handle="a1", wait_seconds=LONG), Waiter)


def test_a_long_ring_is_found_and_its_message_stays_short(harness):
    def lock(number, key):
        caller = {"agent": f"agent-{number}", "handle": str(number)}
        return harness.acquire_lock(task="job", key=str(key), wait_seconds=LONG, **caller)

    for number in range(2_000):
        lock(number, number)
    *_, last = (lock(number, (number + 1) % 2_000) for number in range(2_000))

    assert len(last.refusal.cycle) == 2_000
    assert last.refusal.message.endswith("; and 1950 more")
