"""Running a command behind the proxy, and ending it if it will not stay stopped."""

import asyncio
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from outrider._transport.endpoint import Endpoint
from outrider_server.frontends.http import proxy
from outrider_server.frontends.http.proxy.upstreams import Upstream
from outrider_server.frontends.listeners import Exposure
from outrider_server.run.child import Child
from outrider_server.run.pointing import pointed

GRACE_SECONDS = 5.0
# A program that takes a stop may still have had a second request on its way.
_STOPS_THAT_SHOW_RETRYING = 3


@dataclass
class Outcome:
    status: int = 0
    calls: int = 0
    stops: int = 0  # since the last call that went through
    stopped_at: float = 0.0
    is_retrying: bool = False
    reason: str = ""  # of the first of those stops, as is the message
    message: str = ""
    was_ended: bool = False

    def note_call(self) -> None:
        self.calls, self.stops = self.calls + 1, 0

    def note_stop(self, reason: str, message: str) -> None:
        if not self.stops:
            self.stopped_at, self.reason, self.message = time.monotonic(), reason, message
        self.stops += 1
        has_had_grace = time.monotonic() - self.stopped_at >= GRACE_SECONDS
        self.is_retrying = self.stops >= _STOPS_THAT_SHOW_RETRYING and has_had_grace

    @property
    def is_stopped(self) -> bool:
        """A program may do without a call that cannot be metered."""
        return bool(self.stops) and (self.reason != "unmetered" or self.status != 0)


@dataclass(frozen=True)
class Run:
    command: Sequence[str]
    address: str
    space: str
    task: str
    upstreams: Mapping[str, Upstream]
    shadow: bool
    stream_usage: bool


async def guarded(run: Run) -> Outcome:
    """Raises `OSError` if the command cannot be started."""
    outcome, program = Outcome(), Path(run.command[0]).name
    access = proxy.Access(Endpoint(run.address), run.space, task=run.task)
    options = proxy.Options(
        run.upstreams, lambda _: access, run.stream_usage, run.shadow, program, outcome.note_call, outcome.note_stop
    )
    variables = {**os.environ, "OUTRIDER_ADDRESS": run.address, "OUTRIDER_SPACE": run.space, "OUTRIDER_RUN": run.task}
    with tempfile.TemporaryDirectory(prefix="outrider-") as scratch:
        async with proxy.serving("127.0.0.1:0", options, Exposure()) as url:
            child = Child(*pointed(run.command, variables, f"{url}/t/{quote(run.task, safe='')}", Path(scratch)))
            exit = asyncio.create_task(asyncio.to_thread(child.wait))
            while not exit.done():
                await asyncio.wait([exit], timeout=0.2)
                if outcome.is_retrying and not (exit.done() or outcome.was_ended):
                    outcome.was_ended = True
                    await asyncio.to_thread(child.end)
            outcome.status = exit.result()
    return outcome
