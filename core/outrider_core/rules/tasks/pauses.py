"""The emergency stop. A paused space's clock stands still. A paused agent's deadlines are put off by its pause."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from outrider.v1 import spaces_pb2 as pb
from outrider.v1.locks_pb2 import StandingPause
from outrider_core.rules.shared import Call, Invalid, inputs
from outrider_core.rules.shared.call import described
from outrider_core.rules.tasks import watchdog
from outrider_core.state.events import (
    Delivery,
    Hold,
    Label,
    LabelsPaused,
    LabelsUnpaused,
    Lease,
    Paused,
    Step,
    Unpaused,
)

_MOST_LISTED = 100


def pause(call: Call, request: pb.PauseRequest, response: pb.PauseResponse) -> None:
    note = inputs.optional_name(call, "note", request.note)
    if labels := _labels(call, request):
        if labels not in call.world.label_pauses:
            call.emit(LabelsPaused(labels, call.space.wall, note))
    elif call.agent not in call.world.pauses:
        call.emit(Paused(call.agent, call.world.now, note, call.space.wall))


def _labels(call: Call, request: pb.PauseRequest | pb.UnpauseRequest) -> tuple[Label, ...]:
    if request.labels and call.agent:
        raise Invalid("give an agent or labels, not both")
    return tuple(sorted(inputs.labels(call, request.labels).items()))


def unpause(call: Call, request: pb.UnpauseRequest, response: pb.UnpauseResponse) -> None:
    world, agent = call.world, call.agent
    if labels := _labels(call, request):
        if labels in world.label_pauses:
            call.emit(LabelsUnpaused(labels))
            response.was_paused = True
            for task in [task for task in world.tasks.values() if set(labels).issubset(task.labels)]:
                watchdog.note_activity(call, task)
        return
    if agent not in world.pauses:
        return
    lost = world.now - world.pauses[agent].since
    call.emit(Unpaused(agent))
    response.was_paused = True
    if agent:
        for record in _deadlines_of(call, agent):
            call.emit(_postponed(record, lost))
        watchdog.note_unpaused(call, agent)


def standing(call: Call) -> Iterator[StandingPause]:
    for pause in islice(call.world.pauses.values(), _MOST_LISTED):
        yield StandingPause(agent=pause.agent, message=described(pause), since=pause.paused_at)
    for held in islice(call.world.label_pauses.values(), _MOST_LISTED):
        yield StandingPause(labels=dict(held.labels), message=described(held), since=held.paused_at)


def _deadlines_of(call: Call, agent: str) -> list[Lease | Hold | Delivery | Step]:
    records: list[Lease | Hold | Delivery | Step] = [*call.world.shared.leases.values()]
    for task in call.world.tasks.values():
        records += task.leases.values()
        records += (hold for hold in task.holds.values() if hold.state == "held")
        records += task.steps.values()
        records += task.mailboxes[agent].deliveries.values() if agent in task.mailboxes else ()
    return [record for record in records if record.agent == agent and record.due]


def _postponed(record: Lease | Hold | Delivery | Step, by: float) -> Lease | Hold | Delivery | Step:
    if isinstance(record, Step) and record.run_due:
        record = replace(record, run_due=record.run_due + by)
    return replace(record, due=record.due + by)
