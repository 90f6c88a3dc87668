"""One detector's count, on its way to becoming a warning or a stop."""

from collections.abc import Iterable

from msgspec import Struct

from outrider_core.detectors.types import Reason


class Suspicion(Struct, frozen=True, gc=False):
    reason: Reason
    count: int
    limit: int | None  # the count that is refused; None only ever warns
    start: int = -1  # the index at which the evidence begins, where the detector knows it
    similarity: float = 1.0
    stalled: bool = False  # it rests on a lack of new words, and not on a likeness

    @property
    def stops(self) -> bool:
        return self.limit is not None and self.count >= self.limit

    @property
    def warns(self) -> bool:
        return self.limit is None or self.count >= max(self.limit - 1, 2)


def gravest(suspicions: Iterable[Suspicion]) -> Suspicion | None:
    """The first that stops, or else the first that warns."""
    warning = None
    for suspicion in suspicions:
        if suspicion.stops:
            return suspicion
        if warning is None and suspicion.warns:
            warning = suspicion
    return warning
