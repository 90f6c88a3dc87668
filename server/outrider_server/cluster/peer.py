"""The line to another sidecar."""

import math
import time

import grpc

from outrider_server.cluster import hop
from outrider_server.stores.base import Owner

_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 2_000),  # despite its name, how long a connection may take
    ("grpc.keepalive_time_ms", 2_000),
    ("grpc.keepalive_timeout_ms", 2_000),
    ("grpc.http2.ping_timeout_ms", 2_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", -1),
]
# Failures further apart than this are separate outages.
OUTAGE_GAP_SECONDS = 10.0


class Unreachable(Exception):
    """The call may or may not have arrived."""


class Peer:
    def __init__(self, owner: Owner, peer_secret: str, trust: grpc.ChannelCredentials) -> None:
        self.owner = owner
        self.used_at = time.monotonic()
        if owner.tls:
            self._channel = grpc.aio.secure_channel(owner.address, trust, _OPTIONS)
        else:
            self._channel = grpc.aio.insecure_channel(
                owner.address, [*_OPTIONS, ("grpc.default_authority", "localhost")]
            )
        self._forward = self._channel.unary_unary(f"/{hop.SERVICE}/{hop.METHOD}", hop.encode, hop.decode_answer)
        self._metadata = ((hop.CREDENTIAL_HEADER, hop.credential(peer_secret, owner.id)),)
        self._first_failed = self._last_failed = -math.inf

    async def ask(self, forwarded: hop.Forwarded) -> hop.Answer:
        """The caller's deadline cancels this, and so the call on the peer."""
        self.used_at = time.monotonic()
        try:
            answer: hop.Answer = await self._forward(forwarded, metadata=self._metadata)
        except grpc.aio.AioRpcError as error:
            if (now := time.monotonic()) - self._last_failed > OUTAGE_GAP_SECONDS:
                self._first_failed = now
            self._last_failed = now
            raise Unreachable(f"the sidecar at {self.owner.address} cannot be reached: {error.details()}") from None
        self._first_failed = self._last_failed = -math.inf
        return answer

    @property
    def outage_seconds(self) -> float:
        return self._last_failed - self._first_failed if self._last_failed > self._first_failed else 0.0

    async def close(self) -> None:
        await self._channel.close()
