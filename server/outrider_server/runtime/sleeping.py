"""All that stays in memory of an idle space. It counts as served, so its clock runs on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from outrider.v1.cluster_pb2 import Concern
from outrider_core.engine.space import Commit
from outrider_core.state import events
from outrider_server.stores.base import Position, Store


def clock_needs_saving(unsaved: float, to_next_timer: float) -> bool:
    """A crash loses the time since the last commit, so that is kept small beside the nearest deadline."""
    return unsaved >= max(0.5, to_next_timer / 10)


@dataclass(slots=True)
class SleepingSpace:
    position: Position
    clock: float
    due: float
    concerns: Sequence[Concern] = ()
    is_empty: bool = False  # but for its archive

    @property
    def unsaved(self) -> float:
        """With no timer, no deadline depends on it."""
        return self.clock - self.position.clock if self.due < math.inf else 0.0

    async def save_clock(self, store: Store, space: str) -> None:
        if self.unsaved:
            position = Position(self.position.sequence + 1, self.position.revision, self.clock)
            await store.append(space, position.sequence, Commit(position.revision, self.clock, events.encode([]), []))
            self.position = position
