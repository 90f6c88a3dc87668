"""One agent's mail in one task."""

import heapq
from collections.abc import Iterator

from sortedcontainers import SortedList

from outrider_core.state.events import Delivery, Mail


class Mailbox:
    __slots__ = ("_queued", "agent", "deliveries", "last_sequence", "mail", "number")

    def __init__(self, agent: str, number: int, last_sequence: int) -> None:
        self.agent = agent
        self.number = number
        self.last_sequence = last_sequence
        self.mail: dict[int, Mail] = {}
        self.deliveries: dict[int, Delivery] = {}
        # By sender, so that awaiting one agent never scans another's backlog.
        self._queued: dict[str, SortedList[int]] = {}

    def enqueue(self, mail: Mail) -> None:
        """It must not be queued already."""
        if mail.sender not in self._queued:
            self._queued[mail.sender] = SortedList()
        self._queued[mail.sender].add(mail.sequence)

    def dequeue(self, mail: Mail) -> None:
        if (sequences := self._queued.get(mail.sender)) is not None:
            sequences.discard(mail.sequence)
            if not sequences:
                del self._queued[mail.sender]

    def has_queued(self) -> bool:
        return bool(self._queued)

    def queued(self, sender: str = "") -> Iterator[Mail]:
        """The mail that can be received now, in order."""
        sequences = self._queued.get(sender, ()) if sender else heapq.merge(*self._queued.values())
        return map(self.mail.__getitem__, sequences)

    def state_of(self, sequence: int) -> str:
        if sequence not in self.mail:
            return "acknowledged"
        return self.deliveries[sequence].state if sequence in self.deliveries else "queued"

    def delivery_count(self, sequence: int) -> int:
        return self.deliveries[sequence].count if sequence in self.deliveries else 0
