"""`outrider escalations`: which tasks await a decision, why, and from whom?"""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

from outrider import DEFAULT_ADDRESS
from outrider._sync.escalation import Approval, Escalation
from outrider.models import Evidence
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
    """List approvals, and then stopped tasks with their evidence. Each has its id, who has it, and its deadline."""
    require_reason(reason)
    arbiter = deciding_as(arbiter)
    with connect(address, space) as client:
        found = [each for each in client.escalations(arbiter=arbiter) if reason in (None, each.reason)]
        approvals = client.approvals() if reason in (None, "approval") and not arbiter else []
    if as_json:
        print_json([*map(_facts_of_approval, approvals), *map(_facts, found)])
        return
    for approval in approvals:
        _ask(approval)
    if approvals:
        say(f"{len(approvals):,} to approve; choose with `outrider resolve --escalation ID --choice STAGE`")
    if approvals and found:
        say()
    for escalation in found:
        _narrate(escalation)
    if found or not approvals:
        say(f"{len(found):,} waiting; decide with `outrider resolve --escalation ID`" if found else "no escalations")


def _facts_of_approval(approval: Approval) -> dict[str, Any]:
    """It has an escalation's keys too, for programs that read those."""
    return {
        "task": approval.task.id,
        "reason": "approval",
        "message": approval.question,
        "evidence": asdict(Evidence()),
        "limit": None,
        "arbiter": None,
        "resumes_left": 0,
        **{name: getattr(approval, name) for name in ("id", "stage", "opened_at", "expires_in", "choices", "default")},
    }


def _facts(escalation: Escalation) -> dict[str, Any]:
    cause = escalation.cause
    return {
        "task": escalation.task.id,
        "reason": cause.reason,
        "message": cause.message,
        "evidence": asdict(cause.evidence),
        "limit": cause.limit and asdict(cause.limit),
        **{
            name: getattr(escalation, name)
            for name in ("id", "stage", "arbiter", "opened_at", "expires_in", "resumes_left")
        },
        "failed_branches": list(map(asdict, escalation.failed_branches)),
    }


def _deadline(left: float | None) -> str:
    return "no deadline" if left is None else f"{timedelta(seconds=round(left))} left"


def _ask(approval: Approval) -> None:
    then = "" if approval.expires_in is None else f", then {approval.default or 'the task is cancelled'}"
    say(f"{approval.task.id}: approval {approval.id}, at {approval.stage}")
    say(f"    {approval.question}")
    say(f"    choose {' or '.join(approval.choices)}; {_deadline(approval.expires_in)}{then}")
    say()


def _narrate(escalation: Escalation) -> None:
    holder = f"arbiter {escalation.arbiter}" if escalation.arbiter else "a person"
    say(f"{escalation.task.id}: {escalation.reason}, escalation {escalation.id}")
    say(f"    {escalation.cause.message}")
    say(f"    with {holder}, {_deadline(escalation.expires_in)}; resumes left: {escalation.resumes_left}")
    for branch in escalation.failed_branches:
        say(f"    branch {branch.index} failed: {branch.item_json[:_EXCERPT_LENGTH] or branch.agent}")
    for quote in escalation.evidence.excerpts:
        text = quote.text if len(quote.text) <= _EXCERPT_LENGTH else quote.text[:_EXCERPT_LENGTH] + "…"
        say(f"    > {quote.sender}{f' to {quote.recipient}' if quote.recipient else ''}: {text}")
    say()
