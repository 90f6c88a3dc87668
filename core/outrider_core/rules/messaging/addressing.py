"""Who may talk to whom, and which mailboxes a name stands for."""

from msgspec import Struct

from outrider.v1 import common_pb2 as common
from outrider_core.rules.shared import Call, Refuse, quoted, stops
from outrider_core.rules.shared.call import halted
from outrider_core.state.world import Task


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
