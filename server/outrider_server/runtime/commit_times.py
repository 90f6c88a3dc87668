"""How long commits take."""

import time
from bisect import bisect_left
from typing import Any, cast

from outrider_core.engine.space import Commit
from outrider_server.stores import Store

BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class CommitTimes:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0

    def around(self, store: Store) -> Store:
        """The same store, with its `append` timed."""
        return cast(Store, _Timed(store, self))


class _Timed:
    def __init__(self, store: Store, times: CommitTimes) -> None:
        self._store, self._times = store, times

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    async def append(self, space: str, sequence: int, commit: Commit) -> None:
        began = time.perf_counter()
        await self._store.append(space, sequence, commit)
        took = time.perf_counter() - began
        self._times.counts[bisect_left(BOUNDS, took)] += 1
        self._times.seconds += took
