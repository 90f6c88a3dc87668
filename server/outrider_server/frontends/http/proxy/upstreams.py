"""Where each provider's calls go. The operator fixes that, and no request can change it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from outrider_server.errors import StartupError

DEFAULT_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
# The variables in which the sidecar may be given each provider's key.
KEY_VARIABLES = {"openai": "OUTRIDER_OPENAI_API_KEY", "anthropic": "OUTRIDER_ANTHROPIC_API_KEY"}


@dataclass(frozen=True)
class Upstream:
    provider: str
    url: str
    key: str = field(default="", repr=False)  # replaces the caller's
    via: str | None = field(default=None, repr=False)  # this host's HTTP proxy

    def key_header(self) -> dict[str, str]:
        if not self.key:
            return {}
        return {"x-api-key": self.key} if self.provider == "anthropic" else {"Authorization": f"Bearer {self.key}"}


def from_flags(given: Sequence[str]) -> dict[str, Upstream]:
    urls = dict(DEFAULT_URLS)
    for provider, _, url in (flag.partition("=") for flag in given):
        if provider not in DEFAULT_URLS:
            raise StartupError("--upstream takes openai=URL or anthropic=URL")
        urls[provider] = url
    return {name: _checked(name, url, f"--upstream {name}", _held_key(name)) for name, url in urls.items()}


def from_environment(variables: Mapping[str, str]) -> dict[str, Upstream]:
    """As the providers' libraries, and LiteLLM, would find them."""
    found = {}
    for provider, default in DEFAULT_URLS.items():
        name = next(filter(variables.get, url_variables(provider)), "")
        found[provider] = _checked(provider, variables[name] if name else default, name)
    return found


def url_variables(provider: str) -> tuple[str, str]:
    return f"{provider.upper()}_BASE_URL", f"{provider.upper()}_API_BASE"


def _held_key(provider: str) -> str:
    if not re.fullmatch("[!-~]*", key := os.environ.get(KEY_VARIABLES[provider], "").strip()):
        raise StartupError(f"{KEY_VARIABLES[provider]} must be printable ASCII, with no spaces")
    return key


def _checked(provider: str, url: str, source: str, key: str = "") -> Upstream:
    try:
        parts = urlsplit(url := url.strip().rstrip("/"))
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or re.search(r"[^!-~]|[?#]", url):
        example = DEFAULT_URLS[provider]
        raise StartupError(f"{source} must be a base URL such as {example}, with no password, query or spaces")
    is_direct = parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc)
    url = url.removesuffix("/v1") if provider == "anthropic" else url
    return Upstream(provider, url, key, None if is_direct else getproxies().get(parts.scheme))
