"""Which escalations a webhook has yet to accept. The server does the sending."""

from msgspec.structs import replace

from outrider.v1 import escalations_pb2 as pb
from outrider_core.rules.escalation import listing
from outrider_core.rules.shared import Call
from outrider_core.rules.tasks import suspension
from outrider_core.settings import Link
from outrider_core.state.events import Escalation


def unannounced(call: Call) -> list[tuple[str, int, int]]:
    """Each as its task, its id, and the place of its link in the chain."""
    found = map(call.world.escalations.__getitem__, call.world.unannounced)
    return [(escalation.task, escalation.id, escalation.link) for escalation in found if _hook(call, escalation)]


def describe(call: Call, task_id: str, escalation_id: int, link: int) -> tuple[pb.Escalation, Link] | None:
    escalation = _still_at(call, task_id, escalation_id, link)
    hook = _hook(call, escalation) if escalation else None
    return (listing.describe(call, escalation), hook) if escalation and hook else None


def mark_accepted(call: Call, task_id: str, escalation_id: int, link: int) -> None:
    if escalation := _still_at(call, task_id, escalation_id, link):
        call.next_number()
        call.emit(replace(escalation, unannounced=False))


def _still_at(call: Call, task_id: str, escalation_id: int, link: int) -> Escalation | None:
    escalation = call.world.escalations.get(task_id)
    return escalation if escalation and (escalation.id, escalation.link) == (escalation_id, link) else None


def _hook(call: Call, escalation: Escalation) -> Link | None:
    link = suspension.link_at(call, call.world.tasks[escalation.task], escalation.link)
    return link if link and link.webhook else None
