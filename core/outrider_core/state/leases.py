"""A board's leases, and finding those that overlap a key or a prefix without a look at the others."""

from collections.abc import Iterator
from itertools import takewhile

from sortedcontainers import SortedList

from outrider_core.state.events import Lease


class LeaseIndex:
    """No two leases overlap. So the only prefix that can cover a key is the one that sorts just before it."""

    __slots__ = ("_keys", "_leases", "prefixes")

    def __init__(self, leases: dict[str, Lease]) -> None:
        self._leases = leases
        self._keys: SortedList[str] = SortedList()
        self.prefixes = 0

    def add(self, lease: Lease) -> None:
        self._keys.add(lease.key)
        self.prefixes += lease.is_prefix

    def remove(self, lease: Lease) -> None:
        self._keys.remove(lease.key)
        self.prefixes -= lease.is_prefix

    def covering(self, key: str) -> Lease | None:
        if (lease := self._leases.get(key)) or not self.prefixes:
            return lease
        before = next(self._keys.irange(maximum=key, reverse=True), None)
        return self._leases[before] if before and key.startswith(before) and self._leases[before].is_prefix else None

    def overlapping(self, key: str, is_prefix: bool) -> Iterator[Lease]:
        above = self.covering(key)
        if above:
            yield above
        if is_prefix:
            later = self._keys.irange(minimum=key, inclusive=(False, False))
            yield from map(self._leases.__getitem__, takewhile(lambda it: it.startswith(key), later))

    def after(self, key: str) -> Iterator[Lease]:
        return map(self._leases.__getitem__, self._keys.irange(minimum=key, inclusive=(False, False)))
