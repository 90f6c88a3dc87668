"""Who the caller is and what it may do, so that a page offers nothing that would be refused."""

from outrider_core.engine.operations import OPERATIONS
from outrider_core.settings import Settings
from outrider_server.api.auth import Grant, Role
from outrider_server.api.permits import LEAST_ROLE, permit_for
from outrider_server.api.status import ROLES_ACROSS_SPACES


def describe(grant: Grant | None, settings: Settings) -> dict[str, object]:
    methods = _methods(grant.role if grant else Role.supervisor)
    agents = settings.agents if "Resolve" in methods else None
    return {
        "token": grant
        and {"name": grant.name, "role": grant.role.name, "spaces": grant.spaces, "agents": grant.agents},
        "methods": methods,
        "arbiters": _arbiters(grant, settings) if grant and grant.role is Role.arbiter else None,
        "recipients": None if agents is None else sorted({*agents, *settings.groups}),
        "currency": settings.currency,
        "retry_window": settings.limits.retry_window,
    }


def _methods(role: Role) -> list[str]:
    within = [it.method.name for name, it in OPERATIONS.items() if role >= LEAST_ROLE.get(name, Role.supervisor)]
    return within + (["GetStatus", "GetUsage"] if role in ROLES_ACROSS_SPACES else [])


def _arbiters(grant: Grant, settings: Settings) -> list[str]:
    """A call must name one arbiter, so the token's patterns are matched against those of the chain."""
    in_chain = {link.arbiter for link in settings.escalation.chain if link.arbiter}
    in_full = {name for name in grant.agents if "*" not in name}  # a reload may have taken one out of the chain
    return sorted(filter(permit_for(grant).speaks_as, in_chain | in_full))
