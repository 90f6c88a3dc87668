"""The entry's calls by their gRPC paths, for the front ends that carry plain bytes."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from outrider._transport.methods import BATCH, METHODS
from outrider_core.engine.operations import OPERATIONS
from outrider_core.settings import MIB, Limits
from outrider_server.api.auth import Headers
from outrider_server.api.entry import Entry

# It gives a response, or one that is serialised already.
Answer = Callable[[bytes, Headers], Awaitable[Any]]


def by_path(entry: Entry) -> dict[str, Answer]:
    return {
        BATCH: partial(entry.call, None),
        METHODS["get_status"].path: entry.status,
        METHODS["get_usage"].path: entry.usage,
        **{METHODS[name].path: partial(entry.call, operation) for name, operation in OPERATIONS.items()},
    }


def largest_request(limits: Limits) -> int:
    """This is roomy, so that a value over its limit meets the rules' refusal, which names the limit."""
    return min(max(32 * MIB, 4 * limits.value_bytes), 2**31 - 1)


def serialised(reply: Any) -> bytes:
    return reply if type(reply) is bytes else bytes(reply.SerializeToString())
