"""Who is calling: from a bearer token to what it grants."""

import hashlib
import hmac
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum


class Unauthenticated(Exception):
    """The call has no token that this sidecar knows."""


class Role(IntEnum):
    """Each may do all that those before it may."""

    monitor = 0
    agent = 1
    arbiter = 2
    supervisor = 3


@dataclass(frozen=True)
class Grant:
    """What a token allows. It is plain data with no secret, so it can travel with a call to a peer."""

    name: str
    role: Role
    spaces: tuple[str, ...]
    agents: tuple[str, ...]
    profiles: tuple[str, ...] = ()
    opens_tasks: bool = False
    labels: tuple[tuple[str, str], ...] = ()  # every task that it opens or spends from has these


# By the SHA-256 of each secret; the secrets themselves are not kept.
Tokens = Mapping[bytes, Grant]
# Gives a call's headers, with their names in lower case. It is a function, since most calls never need them.
Headers = Callable[[], Iterable[tuple[str, str | bytes]]]


def digest_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class Gate:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens

    def replace(self, tokens: Tokens) -> None:
        self.tokens = tokens

    def authenticate(self, headers: Headers) -> Grant:
        offered = [value for key, value in headers() or () if key == "authorization"]
        if not offered:
            raise Unauthenticated("this sidecar needs a token: set OUTRIDER_TOKEN, or send `authorization: Bearer ...`")
        scheme, _, secret = str(offered[0]).partition(" ")
        if len(offered) > 1 or scheme.lower() != "bearer":
            raise Unauthenticated("send one `authorization` header: the word Bearer, a space, and the token")
        digest = digest_of(secret.strip())
        # Every token is compared, so the time taken tells nothing.
        found = [grant for known, grant in self.tokens.items() if hmac.compare_digest(known, digest)]
        if not found:
            raise Unauthenticated("this sidecar does not know that token; it may have been revoked")
        return found[0]
