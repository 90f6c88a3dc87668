"""The hook's process: one event in, one reply out. Whatever goes wrong, the call is let through, and it says so."""

from __future__ import annotations

import _socket  # `socket` would take as long to load as all the rest
import json
import os
import sys

from outrider import DEFAULT_ADDRESS, _local
from outrider_server.hook import METHOD, events, replies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PATIENCE_SECONDS = 3.0
_SETTINGS = ("space", "agent", "task", "run", "lease")


class Unanswered(Exception):
    """The sidecar gave no verdict."""


def main() -> None:
    answer_input([])


def answer_input(arguments: list[str]) -> None:
    try:
        given = json.loads(sys.stdin.buffer.read())
        if arguments:
            raise events.Unreadable("`outrider hook` takes no arguments; set OUTRIDER_ADDRESS and the like instead")
        event = events.read(given) | {name: os.environ.get(f"OUTRIDER_{name.upper()}", "") for name in _SETTINGS}
        out = replies.reply(given, _ask(event))
    except Exception as error:
        cause = f"the input cannot be read: {error}" if isinstance(error, ValueError | RecursionError) else error
        out = {"systemMessage": f"Outrider let this through unchecked: {cause}"}
        print(ascii(out["systemMessage"])[1:-1], file=sys.stderr)
    if out:
        print(json.dumps(out))


def _ask(event: dict[str, Any]) -> dict[str, Any]:
    address, message = os.environ.get("OUTRIDER_ADDRESS") or DEFAULT_ADDRESS, json.dumps(event).encode()
    is_local = address.startswith(_local.SCHEME)
    path = address.removeprefix(_local.SCHEME) if is_local else _local.path_beside(address)
    absent = Unanswered(f"there is no sidecar at {address}; start one with `outrider serve`")
    if path and (is_local or _local.is_private(_local.folder())) and (line := _connect(_socket.AF_UNIX, path)):
        answer = _exchange(line, message)
    elif is_local or (path and not _is_served(address)):
        raise absent
    else:
        from outrider_server.hook.serving import from_afar

        answer = from_afar(address, message, PATIENCE_SECONDS)
    found: dict[str, Any] = json.loads(answer)
    return found


def _connect(family: int, place: Any) -> _socket.socket | None:
    line = _socket.socket(family)
    line.settimeout(PATIENCE_SECONDS)
    if line.connect_ex(place):
        line.close()
        return None
    return line


def _is_served(loopback: str) -> bool:
    host, _, port = loopback.rpartition(":")
    family = _socket.AF_INET6 if ":" in host else _socket.AF_INET
    if line := _connect(family, (host.strip("[]"), int(port))):
        line.close()
    return line is not None


def _exchange(line: _socket.socket, message: bytes) -> bytes:
    token, header, received = os.environ.get("OUTRIDER_TOKEN", "").strip(), _local.HEADER, b""
    try:
        line.sendall(_local.request_frame(0, METHOD, token and f"Bearer {token}", "", message))
        while len(received) < header.size or len(received) < header.size + header.unpack_from(received)[2]:
            if not (part := line.recv(65_536)):
                raise ConnectionResetError("it closed the connection")
            received += part
    except OSError as error:
        raise Unanswered(f"the sidecar gave no answer: {error}") from None
    finally:
        line.close()
    if header.unpack_from(received)[1]:
        raise Unanswered(received[header.size :].decode(errors="replace"))
    return received[header.size :]
