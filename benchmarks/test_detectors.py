"""What one loop check costs: judging a message and then remembering it."""

import itertools
import random

import pytest

from outrider_core.detectors import Utterance, judge
from outrider_core.detectors.settings import LoopSettings
from outrider_core.state.conversation import Conversation

KIB = 1024
SETTINGS = LoopSettings()
# More than an agent remembers, so each message is new when its turn comes again.
DISTINCT_MESSAGES = 256


def prose(rng: random.Random, size: int) -> str:
    common = ["the", "of", "and", "to", "in", "is", "that", "it", "for", "with", "as", "on", "not", "this", "should"]
    rare = ["".join(rng.choices("abcdefghiklmnoprstuvw", k=rng.randint(3, 10))) for _ in range(min(size // 8, 4_000))]
    return " ".join(rng.choices(common * (len(rare) // len(common)) + rare, k=size // 3))[:size]


def chats(size: int = KIB) -> list[Utterance]:
    rng = random.Random(1)
    pairs = itertools.cycle([("coder", "reviewer"), ("reviewer", "coder")])
    return [Utterance(*next(pairs), prose(rng, size)) for _ in range(DISTINCT_MESSAGES)]


def batch() -> list[Utterance]:
    template = prose(random.Random(1), KIB - 10)
    return [Utterance("lead", "worker", f"{template} item {number}") for number in range(DISTINCT_MESSAGES)]


def tool_steps() -> list[Utterance]:
    turns = itertools.cycle([("agent", "tool", "tool_call"), ("tool", "agent", "tool_result")])
    return [Utterance(sender, to, chat.text, kind) for chat, (sender, to, kind) in zip(chats(), turns, strict=False)]


def check(conversation: Conversation, utterance: Utterance) -> None:
    finding, observation = judge(conversation, utterance, SETTINGS)
    assert finding is None
    conversation.apply(observation)


def checker(messages: list[Utterance], already: int):
    """A function that checks the next message of a conversation that has had `already` of them."""
    conversation, stream = Conversation(), itertools.cycle(messages)
    for utterance in itertools.islice(stream, already):
        check(conversation, utterance)
    return lambda: check(conversation, next(stream))


@pytest.mark.benchmark(group="loop check, 1 KiB")
@pytest.mark.parametrize("messages", [chats, batch, tool_steps])
def test_check(benchmark, messages):
    benchmark(checker(messages(), already=300))


def test_a_long_conversation_costs_no_more(compare):
    def judging(number: int):
        conversation, messages = Conversation(), chats()
        for index in range(number - 1):
            check(conversation, messages[index % DISTINCT_MESSAGES])
        # Judging changes nothing, so the conversation stays at this length however often it is timed.
        return lambda: judge(conversation, messages[(number - 1) % DISTINCT_MESSAGES], SETTINGS)

    comparison = compare("loop check: message 30,000, against message 300", judging(30_000), judging(300), target=0.9)
    assert comparison.ratio > 0.67


def test_cost_is_linear_in_the_size_of_a_message(compare):
    def checking(size: int):
        utterance = Utterance("coder", "reviewer", prose(random.Random(1), size))
        return lambda: check(Conversation(), utterance)

    large, small = checking(2 * KIB * KIB), checking(100 * KIB)
    compare("loop check: 2 MiB, against 25 of 100 KiB", large, lambda: [small() for _ in range(25)], target=1)
