"""What the loop detectors remember of one task."""

from typing import Self

from msgspec import Struct


class Observation(Struct, frozen=True, array_like=True):
    fingerprint: int


class Memory(Struct, frozen=True, array_like=True):
    recent: tuple[int, ...] = ()


class Conversation:
    def __init__(self) -> None:
        self.recent: tuple[int, ...] = ()

    @classmethod
    def restore(cls, memory: Memory) -> Self:
        conversation = cls()
        conversation.recent = memory.recent
        return conversation

    @property
    def size(self) -> int:
        return 40 * len(self.recent)

    def snapshot(self) -> Memory:
        return Memory(self.recent)

    def apply(self, observation: Observation) -> None:
        self.recent = (*self.recent[-47:], observation.fingerprint)

    def remember_vector(self, utterance: object) -> None:
        """Keeps the vector of the message just applied, in memory only."""
