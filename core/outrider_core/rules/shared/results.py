"""A run's workflow, and what its branches have finished. It is here because ending a task must keep that work."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from outrider_core.routing.table import Rule, Workflow
from outrider_core.rules.shared import trace
from outrider_core.rules.shared.call import Call
from outrider_core.state.events import Run, Step, StepsCleared
from outrider_core.state.world import Task

_load = lru_cache(maxsize=256)(Workflow.from_source)


def run_of(task: Task) -> Run:
    assert task.run
    return task.run


def workflow_of(call: Call, run: Run) -> Workflow:
    return _load(call.world.definitions[run.version].source)


def rule_of(call: Call, run: Run) -> Rule:
    """The rule that the run is following."""
    return next(rule for rule in workflow_of(call, run).stages[run.stage] if rule.id == run.rule)


def merged(run: Run, rule: Rule, branches: Sequence[Step]) -> bytes:
    """The payload with the branches' results. An item without one gives null, and of two writers the first wins."""
    payload: dict[str, Any] = msgspec.json.decode(run.payload)
    if rule.into is not None:
        return msgspec.json.encode(payload | {rule.into: [msgspec.Raw(it.result or b"null") for it in branches]})
    written: dict[str, Any] = {}
    for branch in branches:
        written |= {key: value for key, value in keys_of(branch).items() if key not in written}
    return msgspec.json.encode(payload | written)


def keys_of(branch: Step) -> dict[str, Any]:
    """The result of a `parallel` branch."""
    found: dict[str, Any] = msgspec.json.decode(branch.result or b"{}")
    return found


def with_finished_work(call: Call, task: Task) -> tuple[Run, int]:
    """The run with as many of its branches' results as a payload has room for, and their number. It changes nothing."""
    run, branches, count = run_of(task), [], 0
    room = call.limits.value_bytes - len(run.payload) - len(b"null,") * len(task.steps) - call.limits.name_bytes
    for branch in task.steps.values():
        fits = 0 < len(branch.result) <= room
        branches.append(branch if fits else replace(branch, result=b""))
        room, count = room - fits * len(branch.result), count + fits
    return (replace(run, payload=merged(run, rule_of(call, run), branches)) if count else run), count


def leave_stage(call: Call, task: Task, run: Run, kept: int) -> None:
    """Stores what `with_finished_work` gave, and fences the branches that are still out."""
    if finished := sum(bool(branch.result) for branch in task.steps.values()):
        no_room = f"; the payload has no room for {finished - kept:,} more" if finished > kept else ""
        trace.note(call, task, "kept", f"kept the results of {kept:,} of {len(task.steps):,} branches{no_room}")
    if task.steps:
        call.emit(StepsCleared(task.id))
    call.emit(run)
