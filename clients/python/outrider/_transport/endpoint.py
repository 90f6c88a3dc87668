"""Where the sidecar is, and the credentials for reaching it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from outrider import _local
from outrider._transport.channel import AsyncChannel, BlockingChannel
from outrider._transport.local_channel import AsyncLocalChannel, BlockingLocalChannel
from outrider.errors import InvalidCall

File = str | os.PathLike[str]
Metadata = tuple[tuple[str, str], ...]

_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),  # or a frozen sidecar goes unnoticed for a minute
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", -1),
]
_SWITCH = {"": None, "1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass(repr=False, unsafe_hash=True)
class Endpoint:
    """The connector for a sidecar's address. What is not given comes from the environment."""

    address: str
    _metadata: Metadata
    _tls: tuple[bytes | None, ...] | None

    def __init__(
        self,
        address: str,
        token: str | None = None,
        tls: bool | None = None,
        tls_ca: File | None = None,
        client_cert: File | None = None,
        client_key: File | None = None,
    ) -> None:
        self.address = address
        self._metadata = _authorization(os.environ.get("OUTRIDER_TOKEN", "") if token is None else token)
        self._tls = None
        tls = _tls_switch() if tls is None else tls
        if tls is not False and not address.startswith(("unix:", _local.SCHEME)):
            authority = _pem("tls_ca", tls_ca, b"CERTIFICATE-----")
            key = _pem("client_key", client_key, b"PRIVATE KEY-----")
            cert = _pem("client_cert", client_cert, b"CERTIFICATE-----")
            if bool(key) != bool(cert):
                raise InvalidCall("client_cert and client_key go together")
            self._tls = (authority, key, cert) if tls or authority or cert else None

    def open_async(self) -> AsyncChannel:
        if not (path := self._local_path()):
            return self._async_grpc()
        return AsyncLocalChannel(path, self._bearer(), None if self._is_local() else self._async_grpc)

    def open_blocking(self) -> BlockingChannel:
        if not (path := self._local_path()):
            return self._blocking_grpc()
        return BlockingLocalChannel(path, self._bearer(), None if self._is_local() else self._blocking_grpc)

    def _is_local(self) -> bool:
        return self.address.startswith(_local.SCHEME)

    def _local_path(self) -> str | None:
        if self._is_local():
            return self.address.removeprefix(_local.SCHEME)
        return None if self._tls else _local.path_beside(self.address)

    def _bearer(self) -> str:
        return self._metadata[0][1] if self._metadata else ""

    # gRPC is imported only when it is needed, which takes longer than all the rest of the client.

    def _async_grpc(self) -> AsyncChannel:
        import grpc

        from outrider._transport.grpc_channel import AsyncGrpcChannel

        return AsyncGrpcChannel(self.channel(grpc.aio), self.metadata)

    def _blocking_grpc(self) -> BlockingChannel:
        import grpc

        from outrider._transport.grpc_channel import BlockingGrpcChannel

        return BlockingGrpcChannel(self.channel(grpc), self.metadata)

    def channel(self, api: Any) -> Any:
        """gRPC's own channel. `api` is `grpc` or `grpc.aio`."""
        import grpc

        from outrider._transport.grpc_channel import require_usable

        require_usable()
        if self._tls:
            return api.secure_channel(self.address, grpc.ssl_channel_credentials(*self._tls), _OPTIONS)
        # A proxy may route by the authority. A socket's path, or a list of addresses, is not a valid one.
        is_nameless = self.address.startswith(("unix:", "unix-abstract:", "ipv4:", "ipv6:"))
        return api.insecure_channel(self.address, [*_OPTIONS, *[("grpc.default_authority", "localhost")] * is_nameless])

    def metadata(self, traceparent: str = "") -> Metadata | None:
        return (*self._metadata, ("traceparent", traceparent)) if traceparent else self._metadata or None


def _authorization(token: str) -> Metadata:
    if not (isinstance(token, str) and re.fullmatch("[!-~]*", token := token.strip())):
        raise InvalidCall("a token is text of printable ASCII characters, with no spaces")
    return (("authorization", f"Bearer {token}"),) if token else ()


def _tls_switch() -> bool | None:
    if (word := os.environ.get("OUTRIDER_TLS", "").lower()) not in _SWITCH:
        raise InvalidCall(f"OUTRIDER_TLS must be true or false, not {word[:20]!r}")
    return _SWITCH[word]


def _pem(option: str, given: File | None, marker: bytes) -> bytes | None:
    source = option if given else f"OUTRIDER_{option.upper()}"
    if not (path := given or os.environ.get(source)):
        return None
    if "-----" in str(path):
        raise InvalidCall(f"{source} takes the path of a PEM file, not its content")
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InvalidCall(f"cannot read {source} {path}: {error.strerror}") from None
    if marker not in content:
        raise InvalidCall(f"{source} {path} holds no PEM {marker.decode().strip('-').lower()}")
    return content
