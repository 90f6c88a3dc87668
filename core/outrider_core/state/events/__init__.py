"""The stored format: every event that changes a space.

Events are effects, not commands, so a release with other rules loads the same state. Most are whole immutable
records that the state keeps as they are, which lets a checkpoint capture references instead of copying.

Each is stored as a MessagePack array that starts with its tag. Never reuse a tag or reorder fields; add new fields
last, with a default. `due` is always a time on the space clock, and 0 means never. Names ending in `_at` are wall time.
"""

from collections.abc import Iterable

import msgspec

from outrider_core.state.events.base import RECORD_OVERHEAD, Event, Label
from outrider_core.state.events.boards import Erased, ErasedThrough, Lease, LeaseEnded, Written
from outrider_core.state.events.budgets import (
    Account,
    Alert,
    Curve,
    Hold,
    HoldEnded,
    HourLine,
    Hourly,
    Period,
    PeriodSpent,
    Reported,
    Spent,
    StoredContext,
    Unreported,
)
from outrider_core.state.events.control import (
    Decided,
    Escalation,
    EscalationEnded,
    LabelsPaused,
    LabelsUnpaused,
    Numbering,
    Paused,
    Receipt,
    ReceiptEnded,
    Unpaused,
)
from outrider_core.state.events.messages import (
    Acknowledged,
    Cursor,
    Delivery,
    Mail,
    MailboxRecord,
    Observed,
    Pace,
    Remembered,
)
from outrider_core.state.events.tasks import Active, Archived, Note, Purged, Tally, TaskRecord, TaskState, Thawed
from outrider_core.state.events.workflows import Breaker, Definition, Run, Step, StepsCleared, StepState, Visit

__all__ = [
    "FORMAT_VERSION",
    "RECORD_OVERHEAD",
    "Account",
    "Acknowledged",
    "Active",
    "Alert",
    "Archived",
    "Breaker",
    "Cursor",
    "Curve",
    "Decided",
    "Definition",
    "Delivery",
    "Erased",
    "ErasedThrough",
    "Escalation",
    "EscalationEnded",
    "Event",
    "Hold",
    "HoldEnded",
    "HourLine",
    "Hourly",
    "Label",
    "LabelsPaused",
    "LabelsUnpaused",
    "Lease",
    "LeaseEnded",
    "Mail",
    "MailboxRecord",
    "Note",
    "Numbering",
    "Observed",
    "Pace",
    "Paused",
    "Period",
    "PeriodSpent",
    "Purged",
    "Receipt",
    "ReceiptEnded",
    "Remembered",
    "Reported",
    "Run",
    "Spent",
    "Step",
    "StepState",
    "StepsCleared",
    "StoredContext",
    "Tally",
    "TaskRecord",
    "TaskState",
    "Thawed",
    "Unpaused",
    "Unreported",
    "Visit",
    "Written",
    "decode",
    "encode",
    "joined",
]

FORMAT_VERSION = 2


def _any_event() -> object:
    union, *others = Event.__subclasses__()
    for kind in others:
        union |= kind  # type: ignore[assignment]
    return union


_encoder = msgspec.msgpack.Encoder()
_decoder: msgspec.msgpack.Decoder[list[Event]] = msgspec.msgpack.Decoder(list[_any_event()])  # type: ignore[misc]


def encode(events: Iterable[Event]) -> bytes:
    return _encoder.encode(events if isinstance(events, list) else list(events))


def decode(stored: bytes) -> list[Event]:
    return _decoder.decode(stored)


_undecoded = msgspec.msgpack.Decoder(list[msgspec.Raw])


def joined(*lists: bytes) -> bytes:
    """Encoded lists of events as one. Empty bytes stand for no list."""
    given = [stored for stored in lists if stored]
    return (
        given[0] if len(given) == 1 else _encoder.encode([it for stored in given for it in _undecoded.decode(stored)])
    )
