"""The emergency stop. A paused space's clock stands still; a paused agent's deadlines move on when it is let go."""

from msgspec.structs import replace

from outrider.v1 import spaces_pb2 as pb
from outrider_core.rules import inputs, runs, watchdog
from outrider_core.rules.call import Call
from outrider_core.state.events import Delivery, Hold, Lease, Paused, Step, Unpaused


def clock_of(call: Call, agent: str) -> float:
    """The time from which the agent's deadlines are counted. Letting it go adds the length of the pause."""
    pause = call.world.pauses.get(agent) if agent else None
    return pause.since if pause else call.world.now


def pause(call: Call, request: pb.PauseRequest, response: pb.PauseResponse) -> None:
    note = inputs.optional_name(call, "note", request.note)
    if call.agent not in call.world.pauses:
        call.emit(Paused(call.agent, call.world.now, note))


def unpause(call: Call, request: pb.UnpauseRequest, response: pb.UnpauseResponse) -> None:
    world, agent = call.world, call.agent
    if agent not in world.pauses:
        return
    lost = world.now - world.pauses[agent].since
    call.emit(Unpaused(agent))
    response.was_paused = True
    if agent:
        for record in _deadlines_of(call, agent):
            call.emit(_postponed(call, record, lost))
        watchdog.note_unpaused(call, agent)


def _deadlines_of(call: Call, agent: str) -> list[Lease | Hold | Delivery | Step]:
    records: list[Lease | Hold | Delivery | Step] = [*call.world.shared.leases.values()]
    for task in call.world.tasks.values():
        records += task.leases.values()
        records += (hold for hold in task.holds.values() if hold.state == "held")
        records += task.steps.values()
        records += task.mailboxes[agent].deliveries.values() if agent in task.mailboxes else ()
    return [record for record in records if record.agent == agent and record.due]


def _postponed(call: Call, record: Lease | Hold | Delivery | Step, by: float) -> Lease | Hold | Delivery | Step:
    """A lease renewed or a step queued during the pause gets its full time, and not the pause's on top."""
    due, now = record.due + by, call.world.now
    if isinstance(record, Lease):
        due = min(due, now + record.ttl)
    elif isinstance(record, Step):
        rule = runs.rule_of(call, runs.run_of(call.world.tasks[record.task]))
        if record.state in ("queued", "leased"):
            due = min(due, now + (rule.queue_timeout if record.state == "queued" else rule.lease))
        record = replace(record, run_due=record.run_due and record.run_due + by)
    return replace(record, due=due)
