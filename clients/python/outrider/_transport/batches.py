"""Concurrent calls share a batch, which costs little more to send and to commit than one call does.

`Queue` decides which calls go together and hands out their results. It neither waits nor sends.
"""

import sys
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

from outrider._transport import tracing
from outrider._transport.grants import ENDINGS, giving_back
from outrider._transport.methods import Fields, refusal_in, unsendable
from outrider.errors import AccessDenied, InvalidCall, OutriderError, Unavailable
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse, Call

# Two, so that the client prepares one batch while the sidecar works on the other.
BATCHES_IN_FLIGHT = 2
BATCH_CALLS = 500
BATCH_BYTES = 1024 * 1024
# With fewer calls than this, a second batch costs more time than its overlap with the first saves.
_WORTH_SPLITTING = 16
# A batch has its first call's deadline, so it takes only calls whose own is this close.
DEADLINE_SLACK = 1.0
GIVE_BACK_SECONDS = 10.0
# A renewal goes by itself, so that no flood of other calls can make a lease lapse.
MERGED = frozenset(name for name in Call.DESCRIPTOR.fields_by_name if not name.startswith("renew_"))


class Promise(Protocol):
    def done(self) -> bool: ...
    def set_result(self, result: Any, /) -> None: ...
    def set_exception(self, exception: BaseException, /) -> None: ...


# A method's name, the request's fields, where its outcome goes, and its deadline.
Pending = tuple[str, Fields, Promise, float]
# The result of a call that the sidecar takes only by itself. Its caller sends it, which keeps such calls in order.
SEND_ALONE = object()


class Outcome:
    """A promise for a call that nobody awaits by itself: in the end, its response or its error."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value: Any = None

    def done(self) -> bool:
        return self.value is not None

    def set_result(self, result: Any, /) -> None:
        self.value = result

    set_exception = set_result


class Single(Outcome):
    """The same for a blocking call that is in no group."""

    __slots__ = ()


Grouped = tuple[str, Fields, Outcome, float]


def grouped(calls: Sequence[tuple[str, Fields]], deadline: float) -> list[Grouped]:
    """One caller's calls, ready to be queued side by side."""
    return [(name, tracing.with_current_span(fields), Outcome(), deadline) for name, fields in calls]


class Queue:
    """Calls that wait for a batch."""

    def __init__(self, space: str) -> None:
        self.calls: deque[Pending] = deque()
        self.merged = MERGED
        self.space = space
        # How many calls the sidecar takes in a batch, and how many lately fitted its bytes.
        self._allowed = self._fitting = BATCH_CALLS

    def overlapping_share(self, in_flight: int) -> int:
        """How many calls to take: half the load, so that the other half's callers run while the sidecar works."""
        load = len(self.calls) + in_flight
        is_group = type(self.calls[0][2]) is Outcome  # it has only one caller, so splitting it would overlap nothing
        return load if load < _WORTH_SPLITTING or is_group else (load + 1) // 2

    def take(self, most: int) -> tuple[BatchRequest, list[Pending]]:
        while True:
            batch, taken = self._fill(min(most, self._allowed, self._fitting))
            if len(taken) == 1 or (size := batch.ByteSize()) <= BATCH_BYTES:
                self._fitting = min(2 * self._fitting, self._allowed)
                return batch, taken
            # Measuring each call would slow all the small ones, so a batch of large ones is made again.
            self._fitting = max(1, len(taken) * BATCH_BYTES // size // 2)
            self.calls.extendleft(reversed(taken))

    def _fill(self, most: int) -> tuple[BatchRequest, list[Pending]]:
        batch, calls = BatchRequest(space=self.space), self.calls
        taken: list[Pending] = []
        add, latest = batch.calls.add, calls[0][3] + DEADLINE_SLACK
        for _ in range(min(most, len(calls))):
            name, fields, promise, deadline = pending = calls.popleft()
            if deadline > latest:
                calls.appendleft(pending)
                break
            if promise.done() and name not in ENDINGS:
                continue
            try:
                add(**{name: fields})
                taken.append(pending)
            except (TypeError, ValueError, OverflowError) as error:
                del batch.calls[len(taken) :]
                if not promise.done():
                    promise.set_exception(unsendable(name, fields, error))
        if tracing.MODULE in sys.modules and any(parents := [tracing.parent_of(pending[1]) for pending in taken]):
            batch.traceparents.extend(parents)
        return batch, taken

    def give_back(self, name: str, fields: Fields, response: Any) -> None:
        """Queues what undoes a call whose caller has gone."""
        self.calls.extend(grouped(giving_back(name, fields, response), time.monotonic() + GIVE_BACK_SECONDS))

    def answer(self, taken: list[Pending], response: BatchResponse) -> list[Pending]:
        """Returns the calls that the sidecar wants sent by themselves, as all of their kind will be from now on."""
        results: Sequence[Any] = response.results
        alone: list[Pending] = []
        if response.all_succeeded:
            for (name, fields, promise, _), result in zip(taken, results, strict=True):
                if promise.done():
                    self.give_back(name, fields, getattr(result, name))
                else:
                    promise.set_result(getattr(result, name))
            return alone
        if response.HasField("refusal"):  # this sidecar takes smaller batches
            self._allowed = max(1, int(response.refusal.limit.value))
        for pending, result in zip(taken, results, strict=False):
            name, fields, promise, _ = pending
            if promise.done():
                if result.HasField(name):
                    self.give_back(name, fields, getattr(result, name))
                continue
            if result.HasField(name):
                if refused := refusal_in(name, reply := getattr(result, name)):
                    promise.set_exception(refused)
                else:
                    promise.set_result(reply)
            elif result.send_alone and type(promise) is Outcome:
                promise.set_result(SEND_ALONE)
            elif result.send_alone:
                self.merged -= {name}
                alone.append(pending)
            elif result.forbidden:
                promise.set_exception(AccessDenied(result.forbidden))
            else:
                promise.set_exception(InvalidCall(result.invalid))
        self.calls.extendleft(reversed(taken[len(results) :]))
        return alone


def pass_on(taken: Sequence[Pending], error: BaseException) -> None:
    """An error in sending these calls goes to their callers. Only an interruption also reaches the sender."""
    fail(taken, error)
    if not isinstance(error, Exception):
        raise error


def fail(taken: Sequence[Pending], error: BaseException) -> None:
    kind = type(error) if isinstance(error, OutriderError) else Unavailable
    for _, _, promise, _ in taken:
        if not promise.done():
            promise.set_exception(kind(str(error) or "the call was interrupted, and its outcome is unknown"))
