"""Mail, and what the detectors remember of it."""

from typing import Literal

from outrider_core.state.conversation import Memory, Observation
from outrider_core.state.events.base import RECORD_OVERHEAD, Event


class MailboxRecord(Event, tag=30, frozen=True):
    task: str
    agent: str
    number: int
    last_sequence: int


class Mail(Event, tag=31, frozen=True):
    task: str
    recipient: str
    sequence: int
    sender: str
    intended_for: str
    text: bytes
    sent_at: float

    def weight(self) -> int:
        return 2 * RECORD_OVERHEAD + len(self.text) + len(self.sender) + len(self.intended_for)


class Delivery(Event, tag=32, frozen=True):
    task: str
    agent: str
    sequence: int
    count: int
    state: Literal["queued", "delivered", "dead"]
    due: float = 0.0


class Acknowledged(Event, tag=33, frozen=True):
    task: str
    agent: str
    sequence: int


class Cursor(Event, tag=34, frozen=True):
    """How far an agent has read its task's board through deltas."""

    task: str
    agent: str
    revision: int
    key: str = ""  # set when a page ended inside a transaction
    base: int = 0  # the revision it had fully read before these pages


class Pace(Event, tag=35, frozen=True):
    """An agent's sends in the minute that ends at `until`."""

    task: str
    agent: str
    until: float
    sends: int
    recipients: tuple[str, ...]


class Observed(Event, tag=40, frozen=True):
    task: str
    observation: Observation


class Remembered(Event, tag=41, frozen=True):
    """Replaces all that the detectors know of a task; None clears it."""

    task: str
    memory: Memory | None

    def weight(self) -> int:
        return 100 * RECORD_OVERHEAD
