"""Escalations, pauses, numbering, and the receipts that make retries safe."""

from outrider_core.state.events.base import RECORD_OVERHEAD, Event, Label


class Escalation(Event, tag=60, frozen=True):
    task: str
    id: int
    cause: bytes  # a Refusal of the contract
    opened_at: float
    link: int = 0
    arbiter: str = ""
    allowance_task: str = ""
    due: float = 0.0
    unannounced: bool = False  # its link's webhook has yet to accept it
    awaits_funds: bool = False  # raising the limit in its cause ends it
    choices: tuple[str, ...] = ()  # only an approval has any

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.cause)


class EscalationEnded(Event, tag=61, frozen=True):
    task: str


class Decided(Event, tag=67, frozen=True):
    """How an escalation ended, for whoever tries to decide it later. It holds no guidance, so a purge can leave it."""

    id: int
    task: str
    outcome: str
    keep: int  # how many of the latest to keep


class Paused(Event, tag=62, frozen=True):
    agent: str  # empty for the space
    since: float
    note: str
    paused_at: float = 0.0


class Unpaused(Event, tag=63, frozen=True):
    agent: str


class LabelsPaused(Event, tag=64, frozen=True):
    labels: tuple[Label, ...]
    paused_at: float
    note: str


class LabelsUnpaused(Event, tag=65, frozen=True):
    labels: tuple[Label, ...]


class Numbering(Event, tag=66, frozen=True):
    """How far the space's numbers run ahead of the wall clock; see `engine.numbering`."""

    lead: int


class Receipt(Event, tag=70, frozen=True):
    """The reply to a lane's latest request, or to a request_id."""

    key: str
    number: int  # the request's number on its lane, or a digest of the request_id's content
    reply: bytes  # empty once a purge has removed it
    due: float

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.key) + len(self.reply)


class ReceiptEnded(Event, tag=71, frozen=True):
    key: str
