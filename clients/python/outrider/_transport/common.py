"""What both transports share: making a request, sending it again safely, and reading its outcome."""

import os
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import grpc
from google.protobuf.message_factory import GetMessageClass

from outrider import _contract, _wire
from outrider.errors import AccessDenied, InvalidCall, OutriderError, Unavailable

RETRY_PAUSE = 0.05
# gRPC takes a far longer timeout for one that has already passed, and the call would be retried for ever.
LONGEST_TIMEOUT = 1e8

# How gRPC words a server certificate that fails its checks, which no retry will mend.
_UNTRUSTED = re.compile("CERTIFICATE_VERIFY_FAILED|Hostname Verification Check failed|is not in peer certificate")

Fields = dict[str, Any]


class Method(NamedTuple):
    path: str
    request_type: Any
    response_type: Any
    writes: bool


METHODS = {
    name: Method(
        f"/{method.containing_service.full_name}/{method.name}",
        GetMessageClass(method.input_type),
        GetMessageClass(method.output_type),
        "serial" in method.input_type.fields_by_name,
    )
    for name, method in _contract.METHODS.items()
}


class Lane:
    """Carries one request at a time, each with a higher number. The sidecar keeps the last reply of each lane."""

    def __init__(self) -> None:
        self._name = os.urandom(12).hex()
        self._number = 0
        self.stream: Any = None

    def stamp(self, request: Any) -> None:
        self._number += 1
        request.serial.lane = self._name
        request.serial.number = self._number


def build(name: str, space: str, fields: Fields, wait: float) -> Any:
    try:
        return METHODS[name].request_type(space=space, **fields, **({"wait_seconds": wait} if wait else {}))
    except (TypeError, ValueError, OverflowError) as error:
        raise unsendable(name, fields, error) from None


def unsendable(name: str, fields: Fields, error: Exception) -> InvalidCall:
    """Protobuf's own errors seldom say which field they mean."""
    for field, value in fields.items():
        try:
            METHODS[name].request_type(**{field: value})
        except (TypeError, ValueError, OverflowError):
            return InvalidCall(f"{field} cannot be {ascii(value)[:80]}: {str(error)[:200]}")
    return InvalidCall(str(error)[:200])


def attempts(request: Any, writes: bool, deadline: float, wait: float) -> Iterator[float]:
    """The timeout of each attempt, until the deadline. Between two, it readies the request to be sent again."""
    wait_until = time.monotonic() + wait
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, LONGEST_TIMEOUT)
        if writes:
            request.serial.resent = True
        if wait > 0:
            request.wait_seconds = max(wait_until - time.monotonic(), 0)


def outcome(name: str, response: Any) -> Any:
    """A refusal is an error, except that of a send, which is part of its verdict."""
    if name != "send" and response.HasField("refusal"):
        raise _wire.refused(response.refusal)
    return response


def raise_unless_passing(code: grpc.StatusCode, details: str | None) -> None:
    """Returns only if the same request should be sent again."""
    if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
        raise AccessDenied(details)
    if code == grpc.StatusCode.UNAVAILABLE and _UNTRUSTED.search(details or ""):
        raise AccessDenied(f"the sidecar's certificate is not trusted, or is for another name; check tls_ca: {details}")
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED):
        return
    if code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED):
        raise InvalidCall(details)
    raise (Unavailable if code == grpc.StatusCode.ABORTED else OutriderError)(f"{code.name}: {details}")


def passing_cause(error: Any, earlier: str | None) -> str | None:
    """Raises unless the request should be sent again. A deadline that passed says less than an earlier failure."""
    raise_unless_passing(error.code(), error.details())
    return earlier if earlier and error.code() == grpc.StatusCode.DEADLINE_EXCEEDED else str(error.details())


def unavailable(address: str, cause: str | None) -> Unavailable:
    message = f"no answer from the sidecar at {address} before the deadline" + (f": {cause}" if cause else "")
    if re.search("failed to connect.*(Connection refused|No such file)", message):
        message += ". Start one with `outrider serve`, or check the address"
    return Unavailable(message)
