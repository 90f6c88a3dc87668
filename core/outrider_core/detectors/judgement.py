"""Runs the detectors on one message."""

from msgspec.structs import replace

from outrider_core.detectors.chat import judge_chat
from outrider_core.detectors.evidence import explain
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.tools import judge_call, judge_result
from outrider_core.detectors.types import Finding, Utterance
from outrider_core.state.conversation import Conversation
from outrider_core.state.observation import Observation, short_name
from outrider_core.state.track import Track

_JUDGES = {"chat": judge_chat, "tool_call": judge_call, "tool_result": judge_result}
_NEWCOMER = Track()


def judge(
    conversation: Conversation, utterance: Utterance, settings: LoopSettings
) -> tuple[Finding | None, Observation]:
    """What, if anything, is wrong with this message, and what to remember of it. Changes nothing."""
    agent = utterance.recipient if utterance.kind == "tool_result" else utterance.sender
    track = conversation.tracks.get(short_name(agent), _NEWCOMER)
    suspicion, seen = _JUDGES[utterance.kind](track, conversation.length, utterance, settings)
    if suspicion is None:
        return None, seen
    finding = explain(conversation, track, seen, suspicion)
    full_names = {seen.sender: utterance.sender, seen.recipient: utterance.recipient}
    return replace(finding, agents=tuple(full_names.get(name, name) for name in finding.agents)), seen
