"""Keeps a flood of large unary calls from filling memory, or from starving small ones such as a lease's renewal.

gRPC hands over new calls in order, one for each turn of the loop. If each were served as it came, a renewal would wait
behind the whole flood. Large batches queue here instead, with a rest after each in which gRPC's own queue drains.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from outrider_server.errors import Unavailable

LARGE_BYTES = 4096
# Until it is committed, a request is held several times over.
MOST_BYTES_IN_FLIGHT = 32 * 1024 * 1024
REST_SHARE = 0.25
# Shorter than the loop's timers can wait, and longer than is of any use.
SHORTEST_REST, LONGEST_REST = 0.001, 0.05


class FloodControl:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._in_flight = 0

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        if self._in_flight >= MOST_BYTES_IN_FLIGHT:
            raise Unavailable(f"the sidecar is busy with {self._in_flight:,} bytes of large requests; try again")
        self._in_flight += size
        try:
            yield
        finally:
            self._in_flight -= size

    async def take_turn(self) -> None:
        """The turn lasts until the caller next awaits, so waiting for a commit holds nobody up."""
        await self._turn.acquire()
        asyncio.get_running_loop().call_soon(self._rest, time.perf_counter())

    def _rest(self, began: float) -> None:
        rest = (time.perf_counter() - began) * REST_SHARE
        if rest < SHORTEST_REST:
            self._turn.release()
        else:
            asyncio.get_running_loop().call_later(min(rest, LONGEST_REST), self._turn.release)
