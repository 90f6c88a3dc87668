"""The trace of a task and its descendants, as one list."""

import heapq
from dataclasses import asdict
from typing import Any, NamedTuple

from outrider import Client
from outrider.models import TaskStatus, TraceEntry


class Trace(NamedTuple):
    status: TaskStatus
    entries: list[tuple[str, TraceEntry]]  # each with its task's id
    dropped: int

    def as_json(self) -> dict[str, Any]:
        listed = [{"task": member, **asdict(entry)} for member, entry in self.entries]
        return {"task": asdict(self.status), "entries": listed, "dropped": self.dropped}


def read_trace(client: Client, task_id: str) -> Trace:
    status = client.task(task_id).status()
    ids = [task_id, *reversed([descendant.id for descendant in client.tasks(under=task_id)])]
    traces = {member: client.task(member).trace() for member in ids}
    # A merge keeps each task's own order, even where the wall clock stepped back.
    each = ([(member, entry) for entry in trace] for member, trace in traces.items())
    entries = list(heapq.merge(*each, key=lambda pair: pair[1].at))
    return Trace(status, entries, sum(trace[-1].sequence - len(trace) for trace in traces.values() if trace))
