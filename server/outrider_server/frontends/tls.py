"""The sidecar's certificate, checked here because gRPC only says that it cannot bind."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import grpc

from outrider_server.errors import StartupError


@dataclass(frozen=True)
class Tls:
    for_grpc: grpc.ServerCredentials
    for_http: ssl.SSLContext
    is_mutual: bool
    for_peers: grpc.ChannelCredentials


def load(cert: Path | None, key: Path | None, client_ca: Path | None, ca: Path | None = None) -> Tls | None:
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise StartupError("TLS needs both --tls-cert and --tls-key")
    pair = _read("--tls-key", key), _certificates("--tls-cert", cert)
    authorities = _certificates("--tls-client-ca", client_ca) if client_ca else None

    def refuse_password() -> NoReturn:
        raise StartupError(f"--tls-key {key} is encrypted; give a key that needs no password")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, refuse_password)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise StartupError(f"--tls-key {key} is not the key of the certificate in {cert}") from None
        raise StartupError(f"--tls-key {key} holds no usable PEM key: {error.reason or 'none was found'}") from None
    if client_ca:
        context.load_verify_locations(client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    for_peers = grpc.ssl_channel_credentials(_certificates("--tls-ca", ca) if ca else authorities, *pair)
    return Tls(grpc.ssl_server_credentials([pair], authorities, bool(client_ca)), context, bool(client_ca), for_peers)


def trust_in_peers(own: Tls | None, ca: Path | None) -> grpc.ChannelCredentials:
    return own.for_peers if own else grpc.ssl_channel_credentials(_certificates("--tls-ca", ca) if ca else None)


def _read(flag: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise StartupError(f"cannot read {flag} {path}: {error.strerror}") from None


def _certificates(flag: str, path: Path) -> bytes:
    content = _read(flag, path)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(path)
    except ssl.SSLError:
        raise StartupError(f"{flag} {path} holds no PEM certificate") from None
    return content
