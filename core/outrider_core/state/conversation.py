"""What the loop detectors remember of one task. It changes only by taking in observations."""

from collections import OrderedDict
from typing import Protocol, Self

from msgspec import Struct

from outrider_core.state.observation import Observation, short_name
from outrider_core.state.track import Track, TrackMemory

__all__ = ["Conversation", "Memory", "Observation"]

# Beyond this, the agent that has been quiet longest is forgotten.
MOST_AGENTS = 256


class Memory(Struct, frozen=True, array_like=True):
    """A whole conversation, as a checkpoint stores it."""

    length: int = 0
    tracks: tuple[TrackMemory, ...] = ()


class Embedded(Protocol):
    @property
    def sender(self) -> str: ...
    @property
    def vector(self) -> bytes | None: ...


class Conversation:
    __slots__ = ("length", "size", "tracks")

    def __init__(self) -> None:
        self.length = 0  # messages taken in
        self.size = 0  # bytes held, near enough
        self.tracks: OrderedDict[str, Track] = OrderedDict()

    @classmethod
    def restore(cls, memory: Memory) -> Self:
        conversation = cls()
        conversation.length = memory.length
        for stored in memory.tracks:
            track = conversation.tracks[stored.agent] = Track.restore(stored)
            conversation.size += track.resize()
        return conversation

    def snapshot(self) -> Memory:
        return Memory(self.length, tuple(track.snapshot(agent) for agent, track in self.tracks.items()))

    def apply(self, observation: Observation) -> None:
        kind = observation.kind
        if observation.relayed:
            self._deliver(observation, self._track(observation.recipient), Track())
            return
        if kind != "board":
            self.length += 1
        own = self._track(observation.recipient if kind == "tool_result" else observation.sender)
        own.take_own(observation)
        self.size += own.resize()
        if observation.broadcast:
            for name in observation.audience or self.tracks:
                if (track := self.tracks.get(name)) and track is not own:
                    self._deliver(observation, track, own)
        elif kind == "chat" and observation.recipient != observation.sender:
            self._deliver(observation, self._track(observation.recipient), own)

    def _deliver(self, observation: Observation, to: Track, sender: Track) -> None:
        to.take_received(observation, sender)
        self.size += to.resize()

    def remember_vector(self, utterance: Embedded) -> None:
        """Keep the vector supplied with the chat message just applied. It is neither stored nor counted in `size`."""
        if utterance.vector is None:
            return
        track = self.tracks.get(short_name(utterance.sender))
        if track is not None and track.said and track.said[-1].index == self.length - 1:
            track.supply(self.length - 1, utterance.vector)

    def _track(self, agent: str) -> Track:
        track = self.tracks.get(agent)
        if track is not None:
            self.tracks.move_to_end(agent)
            return track
        if len(self.tracks) == MOST_AGENTS:
            self.size -= self.tracks.popitem(last=False)[1].size
        track = self.tracks[agent] = Track()
        return track
