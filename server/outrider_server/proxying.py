"""The proxy as a part of the sidecar: its callers reach the entry in process, each with its own token."""

import logging
import resource
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress

from outrider.errors import AccessDenied
from outrider_core.settings import Settings
from outrider_server.api.auth import Role, Unauthenticated
from outrider_server.api.entry import Entry
from outrider_server.frontends import listeners
from outrider_server.frontends.http import proxy
from outrider_server.frontends.http.proxy import upstreams
from outrider_server.frontends.in_process import InProcess

log = logging.getLogger(__name__)

_MOST_OPEN_FILES = 65_536


def serving(
    address: str, given: Sequence[str], stream_usage: bool, entry: Entry, exposure: listeners.Exposure
) -> AbstractAsyncContextManager[str]:
    def admit(token: str) -> proxy.Access:
        try:
            grant = entry.authenticate({"authorization": f"Bearer {token}"}.items)
        except Unauthenticated as error:
            raise AccessDenied(str(error)) from None
        if grant is None:
            return proxy.Access(InProcess(entry))
        if grant.role is Role.monitor:
            raise AccessDenied(f"token {grant.name!r} is a monitor's, which may make no calls")
        space, agent = _usual(grant.spaces) or "default", _usual(grant.agents)
        return proxy.Access(InProcess(entry, token), space, agent, grant.opens_tasks or grant.role is Role.supervisor)

    _allow_many_sockets()
    return proxy.serving(address, proxy.Options(upstreams.from_flags(given), admit, stream_usage), exposure)


def _usual(patterns: Sequence[str]) -> str:
    """The name that a token's caller gets by default. Empty if the token allows the proxy's own default."""
    names = [pattern for pattern in patterns if "*" not in pattern]
    return "" if "*" in patterns else "default" if "default" in names else next(iter(names), "")


def _allow_many_sockets() -> None:
    """Each stream takes two sockets, and many systems start a process with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        most = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def warn_if_unbounded(settings: Settings) -> None:
    if not (settings.space_budgets or settings.label_budgets):
        log.warning(
            "a caller of the proxy that may open tasks gets a new budget with each, and nothing caps their sum; "
            "set space_budgets or label_budgets"
        )
