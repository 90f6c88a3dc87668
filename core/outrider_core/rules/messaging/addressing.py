"""Who may talk to whom, and which mailboxes a name stands for."""

import re
from difflib import get_close_matches
from itertools import islice

from msgspec import Struct

from outrider.v1 import common_pb2 as common
from outrider_core.rules.shared import Call, Refuse, quoted, stops
from outrider_core.rules.shared.call import halted
from outrider_core.state.world import Task

_DIGITS = re.compile(r"\d+")
_SLIP_LIKENESS = 0.8


class Address(Struct, frozen=True):
    task: Task
    recipient: str
    sender: str  # the name by which the recipient can answer
    intended_for: str = ""


def resolve(call: Call, task: Task, to: str, delivering: bool, shadowed: list[common.Refusal]) -> list[Address]:
    settings, sender = call.space.settings, call.agent
    if crossing := _across_tasks(call, task, to, shadowed):
        if crossing.task.ended:
            raise halted(crossing.task)
        return [crossing]
    group = settings.groups.get(to)
    if group is None and settings.agents is not None and to not in settings.agents:
        message = (
            f"there is no agent or group {quoted(to)}; the config lists {sorted([*settings.agents, *settings.groups])}"
        )
        stops.enforce(call, task, Refuse(common.REASON_UNKNOWN_RECIPIENT, message[:1000]), shadowed)
    recipients = [to] if group is None else [member for member in dict.fromkeys(group) if member != sender]
    talk, supervisor = settings.talk, settings.supervisor
    if talk == "supervisor_only" and supervisor and supervisor not in (sender, to) and sender != to:
        if delivering and not stops.in_shadow(call, task, common.REASON_TALK):
            return [Address(task, supervisor, sender, to)]
        # A message that the caller carries itself cannot be diverted, only refused.
        message = f"under `talk: supervisor_only` this must go to {quoted(supervisor)}, not to {quoted(to)}"
        stops.enforce(call, task, Refuse(common.REASON_TALK, message), shadowed)
    elif not isinstance(talk, str) and (sender, to) not in talk:
        for recipient in recipients:
            if recipient != sender and (sender, recipient) not in talk:
                message = f"{quoted(sender)} may not talk to {quoted(recipient)}; add the pair to `talk` in the config"
                stops.enforce(call, task, Refuse(common.REASON_TALK, message), shadowed)
    return [Address(task, recipient, sender, "" if group is None else to) for recipient in recipients]


def _across_tasks(call: Call, task: Task, to: str, shadowed: list[common.Refusal]) -> Address | None:
    """A child task talks outside only with the agent that opened it."""
    if task.parent and to == task.record.opener != call.agent:
        return Address(task.parent, to, f"{task.name}/{call.agent}")
    child_name, _, agent = to.partition("/")
    child = task.children.get(child_name)
    if not (child and agent):
        return None
    if child.record.opener != call.agent:
        message = f"only the agent that opened child task {quoted(child_name)} may talk to it"
        stops.enforce(call, task, Refuse(common.REASON_TALK, message), shadowed)
    return Address(child, agent, call.agent)


def is_unknown(call: Call, task: Task, name: str) -> bool:
    """Whether no agent has been seen to use the name, and the config does not list it."""
    settings, world = call.space.settings, call.world
    if name in task.presence.by_agent or name in world.names or name in (settings.agents or ()):
        return False
    box = task.mailboxes.get(name)
    has_read = box is not None and (bool(box.deliveries) or len(box.mail) < box.last_sequence)
    return not (has_read or name == task.record.opener or task.budget.has_spent(name))


def likely_meant(call: Call, task: Task, name: str) -> str | None:
    """A known name that this one is a slip for. Names that differ only in their digits are a team's numbering."""
    known = (
        it
        for it in islice(task.presence.by_agent, 64)
        if it != call.agent and _DIGITS.sub("", it) != _DIGITS.sub("", name)
    )
    return next(iter(get_close_matches(name[:80], [it[:80] for it in known], 1, _SLIP_LIKENESS)), None)
