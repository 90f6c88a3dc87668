"""Cuts long results into pages, so that every reply fits in a gRPC message."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from outrider.v1 import common_pb2 as common
from outrider_core.rules.shared.call import Call
from outrider_core.rules.shared.outcomes import over_limit
from outrider_core.state.events import Event

# One page, or a single larger item, leaves room under gRPC's 4 MiB for the rest of a batch.
PAGE_BYTES = 1024 * 1024

Item = TypeVar("Item")
Record = TypeVar("Record", bound=Event)


def page(sized: Iterable[tuple[Item, int]], most: int = 0) -> tuple[list[Item], bool]:
    """As many items as fit one reply, at least one and up to `most` if that is set, and whether more follow."""
    items: list[Item] = []
    total = 0
    for item, size in sized:
        total += size
        if items and (total > PAGE_BYTES or len(items) == most):
            return items, True
        items.append(item)
    return items, False


def weighed(records: Iterable[Record]) -> Iterator[tuple[Record, int]]:
    return ((record, record.weight()) for record in records)


def require_one_reply(call: Call, what: str, size: int) -> None:
    """Refuses a result that cannot be cut into pages and is too large for one reply."""
    if size > (most := call.limits.value_bytes + PAGE_BYTES):
        raise over_limit(common.REASON_TOO_LARGE, what, size, "limits.value_bytes plus 1 MiB", most)
