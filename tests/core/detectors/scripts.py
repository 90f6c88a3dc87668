"""Writes conversations for the tests, and plays them through the detectors."""

import random
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from outrider_core.detectors import Finding, Utterance, judge
from outrider_core.detectors.settings import LoopSettings
from outrider_core.state.conversation import Conversation

DEFAULTS = LoopSettings()


def words(text: str) -> list[str]:
    return text.split()


NOUNS = words(
    "invoice account basket ledger coupon parcel refund session profile catalog gateway webhook payroll voucher "
    "shipment customer supplier contract calendar payment address warehouse schedule receiver template dashboard "
    "inventory migration analytics newsletter"
)
VERBS = words("parse merge export resolve render validate archive publish compute restore")
PEOPLE = words("Amara Bruno Chen Dagny Emeka Freya Goran Hoa Ines Jamal Keiko Lars Mina Nuno Oksana Pavel")
FUNCTIONS = [f"{verb}_{noun}" for noun in NOUNS for verb in VERBS]


def chat(sender: str, recipient: str, text: str, **fields) -> Utterance:
    return Utterance(sender, recipient, text, **fields)


def call(text: str, agent: str = "agent", tool: str = "tool", **fields) -> Utterance:
    return Utterance(agent, tool, text, "tool_call", **fields)


def result(text: str, agent: str = "agent", tool: str = "tool", **fields) -> Utterance:
    return Utterance(tool, agent, text, "tool_result", **fields)


def step(text: str, answer: str, agent: str = "agent", tool: str = "tool", **fields) -> Iterator[Utterance]:
    yield call(text, agent, tool, **fields)
    yield result(answer, agent, tool, **fields)


def dialogue(lines: Iterable[str], first: str = "ann", second: str = "bob") -> Iterator[Utterance]:
    for turn, line in enumerate(lines):
        yield chat(second, first, line) if turn % 2 else chat(first, second, line)


def random_id(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def patch(comment: str, changed: str = "total") -> str:
    body = [f"+    {name} = load_{name}(config, strict=True)" for name in NOUNS]
    return "\n".join(["def build(config):", f"+    # {comment}", *body, f"+    return {changed}"])


@dataclass
class Played:
    stopped_at: int | None = None
    stop: Finding | None = None
    warnings: dict[int, Finding] = field(default_factory=dict)
    conversation: Conversation = field(default_factory=Conversation)


def play(script: Iterable[Utterance], settings: LoopSettings = DEFAULTS) -> Played:
    """Up to the first stop, which is not applied."""
    played = Played()
    for index, utterance in enumerate(script):
        finding, observation = judge(played.conversation, utterance, settings)
        if finding and finding.stop:
            played.stopped_at, played.stop = index, finding
            break
        if finding:
            played.warnings[index] = finding
        played.conversation.apply(observation)
        played.conversation.remember_vector(utterance)
    return played
