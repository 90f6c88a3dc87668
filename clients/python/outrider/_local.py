"""The local channel's address and frames, which the client, the sidecar and `outrider hook` share.

A frame is `HEADER`, and then a body. In a request the header has a number of the caller's choice, the size of the
head, and the size of the message; the body is the head and then the message. The head is a method's gRPC path, the
`authorization` header and the `traceparent`, with a line feed between them. An empty head cancels the request of that
number. A reply has the request's number, a gRPC status code, and the size of its message or of the error's text.

The hook starts many times a second, so this imports nothing that Python has not loaded already or can load at once.
"""

import os
from _struct import Struct

SCHEME = "local:"
HEADER = Struct("<IHI")
# By their numbers.
STATUSES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
    *("INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)
_LOOPBACK = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "[::1]": "ipv6"}


def request_frame(number: int, path: str, authorization: str, traceparent: str, message: bytes) -> bytes:
    head = f"{path}\n{authorization}\n{traceparent}".encode()
    return HEADER.pack(number, len(head), len(message)) + head + message


def folder() -> str:
    """No variable moves it, since a hook or a service may run with another environment than the sidecar's."""
    return f"/tmp/outrider-{os.geteuid()}"


def is_private(path: str) -> bool:
    """Whether it is this user's own folder, so that nobody else can have put a socket there."""
    try:
        facts = os.lstat(path)
    except OSError:
        return False
    return facts.st_uid == os.geteuid() and facts.st_mode & 0o170077 == 0o040000


def path_beside(address: str) -> str | None:
    """Where the sidecar at a loopback address opens its local channel, or None if it is no such address."""
    host, _, port = address.rpartition(":")
    if host not in _LOOPBACK or not (port.isascii() and port.isdecimal()) or not hasattr(os, "geteuid"):
        return None
    try:
        network = os.stat("/proc/self/ns/net").st_ino  # containers may share a folder, and each has its own loopback
    except OSError:
        network = 0
    return f"{folder()}/{network}-{_LOOPBACK[host]}-{int(port)}"
