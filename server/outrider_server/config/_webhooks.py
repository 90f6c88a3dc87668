"""Webhook addresses. They are often secrets, so they may come from the environment and no message shows one."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from outrider_core.routing.checks import Finding, Path
from outrider_core.settings import Link, Settings

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def unset_variables(settings: Settings) -> Iterator[Finding]:
    for path, link in _links(settings):
        for key, variable in (("webhook", _variable(link)), ("secret_env", link.secret_env)):
            if variable and not os.environ.get(variable):
                yield Finding((*path, key), f"the environment variable {variable} is not set")


def address_errors(settings: Settings) -> Iterator[Finding]:
    for path, link in _links(settings):
        if (address := _address(link)) and not _is_http(address):
            subject = f"the webhook in {variable}" if (variable := _variable(link)) else "a webhook"
            whole = "" if variable else ", or ${VARIABLE} alone"
            yield Finding((*path, "webhook"), f"{subject} must be an http:// or https:// address{whole}")


def with_addresses(settings: Settings) -> Settings:
    chain = tuple(replace(link, webhook=_address(link) or link.webhook) for link in settings.escalation.chain)
    return replace(settings, escalation=replace(settings.escalation, chain=chain))


def _links(settings: Settings) -> Iterator[tuple[Path, Link]]:
    return ((("escalation", "chain", index), link) for index, link in enumerate(settings.escalation.chain))


def _variable(link: Link) -> str | None:
    found = _VARIABLE.fullmatch(link.webhook or "")
    return found[1] if found else None


def _address(link: Link) -> str | None:
    return os.environ.get(variable) if (variable := _variable(link)) else link.webhook


def _is_http(address: str) -> bool:
    try:
        url = urlsplit(address)
        has_host = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return url.scheme in ("http", "https") and has_host and not re.search(r"\s|\$\{", address)
