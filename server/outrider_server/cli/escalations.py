"""`outrider escalations`: which tasks await a decision, why, and from whom?"""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

from outrider import DEFAULT_ADDRESS
from outrider._sync.escalation import Escalation
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._output import print_json, say
from outrider_server.cli._selection import Arbiter, ReasonFilter, deciding_as, require_reason

_EXCERPT_LENGTH = 200


def command(
    reason: ReasonFilter = None,
    arbiter: Arbiter = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """List the suspended tasks, oldest first, with the evidence, who has each, and its deadline."""
    require_reason(reason)
    arbiter = deciding_as(arbiter)
    with connect(address, space) as client:
        found = [each for each in client.escalations(arbiter=arbiter) if reason in (None, each.reason)]
    if as_json:
        print_json([_facts(escalation) for escalation in found])
        return
    for escalation in found:
        _narrate(escalation)
    say(f"{len(found):,} waiting; decide with `outrider resolve ID`" if found else "no escalations")


def _facts(escalation: Escalation) -> dict[str, Any]:
    cause = escalation.cause
    return {
        "task": escalation.task.id,
        "reason": cause.reason,
        "message": cause.message,
        "evidence": asdict(cause.evidence),
        "limit": cause.limit and asdict(cause.limit),
        **{name: getattr(escalation, name) for name in ("arbiter", "opened_at", "expires_in", "resumes_left")},
    }


def _narrate(escalation: Escalation) -> None:
    holder = f"arbiter {escalation.arbiter}" if escalation.arbiter else "a person"
    left = escalation.expires_in
    deadline = "no deadline" if left is None else f"{timedelta(seconds=round(left))} left"
    say(f"{escalation.task.id}: {escalation.reason}")
    say(f"    {escalation.cause.message}")
    say(f"    with {holder}, {deadline}; resumes left: {escalation.resumes_left}")
    for quote in escalation.evidence.excerpts:
        text = quote.text if len(quote.text) <= _EXCERPT_LENGTH else quote.text[:_EXCERPT_LENGTH] + "…"
        say(f"    > {quote.sender}{f' to {quote.recipient}' if quote.recipient else ''}: {text}")
    say()
