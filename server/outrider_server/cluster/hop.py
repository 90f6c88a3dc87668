"""What travels between peers. Sidecars of neighbouring releases must agree on it, so only add fields with defaults."""

import hashlib
import hmac

import msgspec

from outrider_server.api.auth import Grant

SERVICE, METHOD = "outrider.Peer", "Forward"
CREDENTIAL_HEADER = "outrider-peer"
# These stand in place of an operation's name.
BATCH, PING = "batch", "ping"
# The space is not served there, and nothing was done.
MOVED = "moved"


class Forwarded(msgspec.Struct, frozen=True):
    """The request is the caller's own bytes, so it keeps its serial and its request id."""

    operation: str
    request: bytes
    grant: Grant | None


class Answer(msgspec.Struct, frozen=True):
    """The owner's own failures come in here, so that any gRPC error means that it was not reached."""

    reply: bytes = b""
    failure: str = ""
    message: str = ""


encode = msgspec.msgpack.Encoder().encode
decode_forwarded = msgspec.msgpack.Decoder(Forwarded).decode
decode_answer = msgspec.msgpack.Decoder(Answer).decode


def credential(peer_secret: str, recipient_id: str) -> str:
    """Good for one life of one sidecar, so whoever inherits its address neither passes for it nor learns the secret."""
    return hmac.new(peer_secret.encode(), recipient_id.encode(), hashlib.sha256).hexdigest()
