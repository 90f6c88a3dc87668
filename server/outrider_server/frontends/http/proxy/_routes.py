"""What a request's address says: the task, the provider, and whether the call is metered, free or unknown."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from outrider._providers.endpoints import ENDPOINTS
from outrider._providers.exchange import Exchange
from outrider_server.frontends.http.proxy._errors import Rejection

_ADDRESS = re.compile(r"(?:/t/(?P<task>[^/]+))?/(?P<provider>openai(?=/v1(?:/|$))|anthropic)(?P<path>/.*|)")
_READING = ("GET", "HEAD")
# These cost nothing and show nothing of the account, so a key that the sidecar holds may go with them.
_HARMLESS_READS = re.compile(r"models(/[\w.:@/-]+)?|api/hello")
_HARMLESS_POSTS = ("messages/count_tokens", "responses/input_tokens", "moderations")
# These cost nothing either, but change the account. What they store is billed when a model call reads it.
_FREE_POSTS = {
    "openai": re.compile(r".*/cancel|conversations(/[^/]+(/items)?)?"),
    "anthropic": re.compile(r".*/cancel|files"),
}


class Route(NamedTuple):
    task: str
    provider: str
    path: str  # what follows the upstream's base URL, as the caller encoded it
    name: str  # the method and the endpoint, for a message
    exchange: type[Exchange] | None  # None unless the call is metered
    is_harmless: bool
    is_free: bool


def provider_in(path: str) -> str:
    return found["provider"] if (found := _ADDRESS.fullmatch(path)) else "openai"


def route_of(method: str, raw_path: str) -> Route:
    if not (found := _ADDRESS.fullmatch(raw_path)):
        bases = "/openai/v1 and /anthropic, each alone or after /t/TASK"
        raise Rejection(404, "unknown_route", f"the proxy's base URLs are {bases}")
    provider, path = found["provider"], found["path"]
    # An upstream would resolve these to some other endpoint than the one that was checked.
    if not {".", ".."}.isdisjoint(re.split(r"[/\\;]", unquote(path))):
        raise Rejection(400, "invalid", "a path may not have the segments . and ..")
    endpoint = re.sub("^/v1(?=/|$)", "", path).strip("/")
    if provider == "openai":
        path = path.removeprefix("/v1")
    elif not path.startswith(("/v1/", "/api/")):  # some programs take the version to be part of the base URL
        path = f"/v1{path}"
    is_post = method == "POST"
    is_harmless = (
        endpoint in _HARMLESS_POSTS if is_post else method in _READING and bool(_HARMLESS_READS.fullmatch(endpoint))
    )
    is_free = (
        is_harmless or method in (*_READING, "DELETE") or (is_post and bool(_FREE_POSTS[provider].fullmatch(endpoint)))
    )
    exchange = ENDPOINTS.get(endpoint) if is_post else None
    task = unquote(found["task"] or "")
    return Route(task, provider, path, f"{method} /{endpoint[:200]}", exchange, is_harmless, is_free)
