"""A task's trace: adding to it, and reading it."""

import heapq
from operator import attrgetter

import msgspec

from outrider.v1 import tasks_pb2 as pb
from outrider_core.rules.shared.call import Call
from outrider_core.rules.shared.paging import page, weighed
from outrider_core.state.appliers.tasks import CHATTER
from outrider_core.state.events import Note
from outrider_core.state.world import Task

KEPT = 5_000
CHATTER_KEPT_WHEN_CROWDED = 50
TEXT_LENGTH = 500

_encode = msgspec.json.Encoder().encode


def note(call: Call, task: Task, kind: str, text: str, agent: str = "", **details: object) -> None:
    keep = CHATTER_KEPT_WHEN_CROWDED if kind in CHATTER and call.is_crowded() else KEPT
    call.emit(
        Note(task.id, task.last_note + 1, call.space.wall, kind, agent, text[:TEXT_LENGTH], _encode(details), keep)
    )


def get_trace(call: Call, request: pb.GetTraceRequest, response: pb.GetTraceResponse) -> None:
    task = call.task()
    after, before = request.after_sequence, request.before_sequence or task.last_note + 1
    kinds, backwards = set(request.kinds), request.newest_first
    rings = [task.notes] if kinds and kinds.isdisjoint(CHATTER) else [task.notes, task.chatter]
    in_order = [reversed(ring) if backwards else iter(ring) for ring in rings]
    wanted = (
        (it for it in ring if after < it.sequence < before and (not kinds or it.kind in kinds)) for ring in in_order
    )
    merged = heapq.merge(*wanted, key=attrgetter("sequence"), reverse=backwards)
    notes, response.more = page(weighed(merged), request.page_size)
    response.total = task.last_note
    response.stage = task.run.stage if task.run else ""
    response.dropped = task.last_note - len(task.notes) - len(task.chatter)
    for entry in notes:
        response.entries.add(
            sequence=entry.sequence,
            at=entry.at,
            kind=entry.kind,
            agent=entry.agent,
            text=entry.text,
            details_json=entry.details.decode(),
        )
