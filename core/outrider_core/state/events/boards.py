"""Boards and locks. `task` is empty for the space's own board."""

from outrider_core.state.events.base import RECORD_OVERHEAD, Event


class Written(Event, tag=1, frozen=True):
    task: str
    key: str
    value: bytes | None  # None records a deletion
    is_json: bool
    version: int
    writer: str
    written_at: float
    due: float
    keep: int  # older versions to keep
    is_cut: bool = False  # in a checkpoint: the versions before this one were dropped
    writer_task: str = ""

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.key) + len(self.value or b"")


class Erased(Event, tag=2, frozen=True):
    task: str
    key: str


class ErasedThrough(Event, tag=5, frozen=True):
    """In a checkpoint: the highest version that a board has erased. A watcher from before it may have missed that."""

    task: str
    version: int


class Lease(Event, tag=3, frozen=True):
    task: str
    key: str
    agent: str
    handle: str
    token: int
    ttl: float
    due: float
    agent_task: str = ""
    is_prefix: bool = False

    def weight(self) -> int:
        return RECORD_OVERHEAD + len(self.key) + len(self.agent) + len(self.handle)


class LeaseEnded(Event, tag=4, frozen=True):
    task: str
    key: str
