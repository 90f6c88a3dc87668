"""What a restart relies on: observations and snapshots are small, bounded and complete."""

import itertools
import random
import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider_core.detectors import Utterance, judge
from outrider_core.native.similarity import unit
from outrider_core.state.conversation import MOST_AGENTS, Conversation, Memory, Observation
from tests.core.detectors.healthy_chat import HEALTHY_CHAT
from tests.core.detectors.healthy_tools import HEALTHY_TOOLS
from tests.core.detectors.scripts import DEFAULTS, FUNCTIONS, call, chat, patch, play
from tests.core.detectors.stuck_runs import STUCK

RUNS = HEALTHY_CHAT + HEALTHY_TOOLS + [run for run, _, _ in STUCK]
NAMES = st.sampled_from(["ann", "bob", "tool", "x" * 200])
TEXTS = st.sampled_from(
    [
        "Thanks!",
        "Bye",
        "Rejected: still wrong",
        "sleep 1",
        "429",
        "[]",
        "Error",
        "page 1",
        "page 2",
        patch("a"),
        patch("b"),
    ]
)
UTTERANCES = st.builds(
    Utterance,
    NAMES,
    NAMES,
    TEXTS | st.text(st.characters(exclude_categories=()), max_size=30),
    st.sampled_from(["chat", "chat", "tool_call", "tool_result"]),
    call_id=st.sampled_from(["", "1", "2"]),
    failed=st.none() | st.booleans(),
    polling=st.booleans(),
    at=st.floats(0, 10_000),
    broadcast=st.booleans(),
)


def stored(value, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)


def check_recovery(script, restart_every):
    """Applies everything, as shadow mode does, to a live conversation and two recovered ones."""
    live, replayed, restored = Conversation(), Conversation(), Conversation()
    for index, utterance in enumerate(script):
        if index % restart_every == 0:
            restored = Conversation.restore(stored(live.snapshot(), Memory))
        before = live.snapshot()
        verdict = judge(live, utterance, DEFAULTS)
        assert live.snapshot() == before
        assert judge(replayed, utterance, DEFAULTS) == judge(restored, utterance, DEFAULTS) == verdict
        live.apply(verdict[1])
        restored.apply(verdict[1])
        replayed.apply(stored(verdict[1], Observation))
        assert live.size == replayed.size == restored.size


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.__name__)
def test_a_recovered_conversation_gives_the_same_verdicts(run):
    check_recovery(itertools.islice(run(random.Random(0)), 220), restart_every=13)


@settings(deadline=None, derandomize=True)
@given(st.lists(UTTERANCES, min_size=10, max_size=60))
def test_any_conversation_can_be_judged_and_recovered(script):
    check_recovery(script, restart_every=3)


def test_an_observation_is_small_and_holds_no_supplied_vector():
    utterance = chat("ann", "bob", "长消息 " * 100_000, vector=unit(range(1, 769)))
    assert len(msgspec.msgpack.encode(judge(Conversation(), utterance, DEFAULTS)[1])) < 700


def test_one_agent_takes_at_most_256_kib():
    name, vector = "a" * 1_000, list(range(1, 1_537))

    def script():
        for function in FUNCTIONS:
            yield chat(name, name, f"{function}\n" * 100, vector=unit(vector))
            yield call(f"{function} " * 100, agent=name)

    tracemalloc.start()
    try:
        conversation = play(script()).conversation
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert conversation.length == 2 * len(FUNCTIONS)
    assert max(held, conversation.size) <= 256 * 1024


def test_the_quietest_agents_are_forgotten():
    conversation = play(chat(f"worker {number}", "lead", "Hello.") for number in range(3 * MOST_AGENTS)).conversation
    assert len(conversation.tracks) == MOST_AGENTS
    assert "lead" in conversation.tracks
    assert conversation.size == Conversation.restore(conversation.snapshot()).size


def test_a_finding_names_long_names_in_full():
    sender, recipient = "s" * 500, "r" * 500
    assert play([chat(sender, recipient, "Hello?")] * 3).stop.agents == (sender, recipient)


def test_an_agent_whose_words_calls_and_mail_share_nothing_takes_at_most_256_kib():
    rng, name, vector = random.Random(0), "a" * 1_000, list(range(1, 1_537))

    def text():
        return "\n".join("".join(rng.choices("abcdefghijklmnop", k=7)) for _ in range(64))

    def script():
        yield from (chat(name, "bob", text(), vector=unit(vector)) for _ in range(20))
        yield from (call(text(), agent=name) for _ in range(40))
        yield from (chat("bob", name, text()) for _ in range(120))

    tracemalloc.start()
    try:
        conversation = play(script()).conversation
        del conversation.tracks["bob"]
        assert tracemalloc.get_traced_memory()[0] <= 256 * 1024
    finally:
        tracemalloc.stop()
