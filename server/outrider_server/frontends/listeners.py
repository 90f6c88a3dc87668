"""Binding TCP addresses and Unix sockets, without ever sharing one or exposing one by accident."""

import errno
import ipaddress
import logging
import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import grpc

from outrider._local import SCHEME
from outrider_server.api.auth import Gate
from outrider_server.errors import StartupError
from outrider_server.filelock import lock_beside
from outrider_server.frontends.tls import Tls

log = logging.getLogger(__name__)

# sun_path holds 104 bytes on macOS and 108 on Linux.
_LONGEST_SOCKET_PATH = 103
# gRPC reads an address as a URI, and would bind some other path than the one locked.
_URI_SYNTAX = re.compile("[%?#]")


@dataclass(frozen=True)
class Exposure:
    """What protects a TCP port."""

    gate: Gate | None = None
    tls: Tls | None = None
    allow_unauthenticated: bool = False


def bind(server: grpc.aio.Server, address: str, exposure: Exposure, cleanup: AsyncExitStack) -> str:
    """Returns the address, with the real port in place of port 0. A Unix socket never has TLS."""
    if address.startswith("unix:"):
        return _bind_socket(server, Path(address.removeprefix("unix://").removeprefix("unix:")), cleanup)
    host, port = host_and_port("--listen", address, exposure)
    # For a name, gRPC is content to bind any one of its addresses, and two sidecars would split it.
    return f"{host}:{_add_port(server, f'127.0.0.1:{port}' if host == 'localhost' else address, exposure.tls)}"


def host_and_port(flag: str, address: str, exposure: Exposure) -> tuple[str, int]:
    """Refuses an address that is malformed, or open to strangers by accident."""
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 65536):
        raise StartupError(
            f"{flag} takes HOST:PORT{', unix:PATH or local:PATH' if flag == '--listen' else ''}, not {address!r}"
        )
    if ":" in host and not host.startswith("["):  # gRPC would read it all as a host, and choose port 443
        raise StartupError(f"{flag} takes HOST:PORT, with an IPv6 host in brackets as in [::1]:7411, not {address!r}")
    if not is_loopback(host):
        if not (exposure.gate or (exposure.tls and exposure.tls.is_mutual) or exposure.allow_unauthenticated):
            raise StartupError(
                f"{flag} {address} can be reached from other hosts, and callers are not authenticated; listen on "
                "127.0.0.1 or a Unix socket, or pass --tokens, --tls-client-ca or --allow-unauthenticated-network"
            )
        if exposure.gate and not exposure.tls:
            log.warning("tokens sent to %s cross the network unencrypted; pass --tls-cert and --tls-key", address)
    return host, int(port)


def advertised(listening: Sequence[str]) -> str:
    """The address that most hosts could reach. A port on every interface goes by this host's name."""
    listening = [address for address in listening if not address.startswith(SCHEME)] or listening
    ports = [address for address in listening if not address.startswith(("unix:", SCHEME))]
    public = [address for address in ports if not is_loopback(address.rpartition(":")[0])]
    address = (public or ports or listening)[0]
    host, _, port = address.rpartition(":")
    return f"{socket.gethostname()}:{port}" if host in ("0.0.0.0", "[::]") else address


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _bind_socket(server: grpc.aio.Server, path: Path, cleanup: AsyncExitStack) -> str:
    claim_socket(path, cleanup)
    with for_owner_and_group():
        _add_port(server, address := f"unix:{_URI_SYNTAX.sub(lambda found: quote(found[0]), str(path))}")
    return address


def claim_socket(path: Path, cleanup: AsyncExitStack) -> None:
    if (length := len(os.fsencode(path))) > _LONGEST_SOCKET_PATH:
        raise StartupError(f"the socket's path has {length} bytes, and may have at most {_LONGEST_SOCKET_PATH}: {path}")
    if os.path.exists(path) and not path.is_socket():
        raise StartupError(f"{path} exists and is not a socket")
    # Binding would take over a live socket without a word.
    cleanup.enter_context(lock_beside(path))
    if _is_served(path):
        raise StartupError(f"{path} is in use by another program")


@contextmanager
def for_owner_and_group() -> Iterator[None]:
    """A socket that is made inside this is closed to others from its first moment."""
    previous = os.umask(0o117)
    try:
        yield
    finally:
        os.umask(previous)


def _is_served(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(os.fspath(path)) in (0, errno.EAGAIN)


def _add_port(server: grpc.aio.Server, address: str, tls: Tls | None = None) -> int:
    try:
        return server.add_secure_port(address, tls.for_grpc) if tls else server.add_insecure_port(address)
    except RuntimeError:
        raise StartupError(f"cannot listen on {address}: it is in use, or is not an address of this host") from None
