"""The one table of errors: how each way in which a call can fail is named in gRPC, in HTTP and between peers."""

import logging
from typing import NamedTuple

from google.protobuf.message import DecodeError

from outrider_core.engine.dispatch import Forbidden
from outrider_core.engine.receipts import Superseded
from outrider_core.rules.shared.outcomes import Invalid
from outrider_server.api.auth import Unauthenticated
from outrider_server.errors import StoreError, Unavailable

log = logging.getLogger(__name__)

# In gRPC, a longer message would replace the real status with RESOURCE_EXHAUSTED.
_MESSAGE_LENGTH = 600


class Code(NamedTuple):
    grpc: str
    http: int
    peer: str
    errors: tuple[type[Exception], ...]


INTERNAL = Code("INTERNAL", 500, "internal", (RuntimeError,))
CODES = (
    Code("UNAUTHENTICATED", 401, "unauthenticated", (Unauthenticated,)),
    Code("PERMISSION_DENIED", 403, "forbidden", (Forbidden,)),  # before `Invalid`, of which it is a kind
    Code("INVALID_ARGUMENT", 400, "invalid", (Invalid, DecodeError)),
    Code("ABORTED", 409, "superseded", (Superseded,)),
    Code("UNAVAILABLE", 503, "unavailable", (Unavailable, StoreError)),
)


def code_of(error: BaseException) -> Code:
    return next((code for code in CODES if isinstance(error, code.errors)), INTERNAL)


def code_named(peer_name: str) -> Code:
    """A batch's results use the peers' names too."""
    return next((code for code in CODES if code.peer == peer_name), INTERNAL)


def describe(error: Exception) -> tuple[Code, str]:
    """What to tell the caller. An error that is not in the table is a fault of ours, so it is logged."""
    if (code := code_of(error)) is INTERNAL:
        log.error("a call failed", exc_info=error)
    return code, str(error)[:_MESSAGE_LENGTH]
