"""A really changed board value is progress for the agent that wrote or read it."""

from outrider_core.detectors.reading import RESULT_NOISE, digest, excerpt_of, read
from outrider_core.state.conversation import Conversation
from outrider_core.state.observation import Observation, short_name


def observe_board(conversation: Conversation, agent: str, key: str, value: bytes) -> Observation | None:
    """What to apply for a value that is new to `agent`, apart from times and counters; else None. Changes nothing."""
    agent = short_name(agent)
    track = conversation.tracks.get(agent)
    if track is None:
        return None  # it has sent and received nothing, so it has no counts to clear
    act = digest(f"board\0{key}", read(value.decode(errors="backslashreplace"), RESULT_NOISE).text)
    if act in track.latest:
        return None
    return Observation("board", conversation.length, agent, agent, excerpt_of(key), act, act, progress=True)
