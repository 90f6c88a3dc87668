"""Runs the detectors on one message."""

from xxhash import xxh3_64_intdigest

from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.types import Excerpt, Finding, Utterance
from outrider_core.state.conversation import Conversation, Observation


def judge(
    conversation: Conversation, utterance: Utterance, settings: LoopSettings
) -> tuple[Finding | None, Observation]:
    """What, if anything, is wrong with this message, and what to remember of it. Changes nothing."""
    sender, recipient = utterance.sender, utterance.recipient
    seen = Observation(xxh3_64_intdigest(f"{sender}\0{recipient}\0{utterance.text}".encode(errors="replace")))
    count = conversation.recent.count(seen.fingerprint) + 1
    if count < max(settings.repeats - 1, 2):
        return None, seen
    excerpts = (Excerpt(len(conversation.recent), sender, recipient, utterance.text[:200]),)
    summary = f"{sender} sent {recipient} the same message {count} times"
    advice = "Try something different."
    return Finding("repeat", count >= settings.repeats, summary, advice, (sender,), excerpts, count, 1, 1.0), seen
