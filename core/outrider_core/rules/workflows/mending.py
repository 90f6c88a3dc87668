"""Changing the branches of a suspended run. All that is finished, and is not changed, keeps its result."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import escalations_pb2 as pb
from outrider_core.routing.matching import items_of
from outrider_core.rules.shared import Call, Invalid, Refuse, inputs, quoted, results, trace
from outrider_core.rules.workflows import runs
from outrider_core.state.events import Run, Step, StepsCleared
from outrider_core.state.world import Task


class Plan(NamedTuple):
    """The branches that a run will have, and sentences for its trace."""

    branches: list[Step]
    is_new_list: bool = False
    notes: Sequence[str] = ()


def plan(call: Call, task: Task, patched: Run, mends: Sequence[pb.Mend]) -> Plan:
    """Checks everything, and changes nothing."""
    branches = list(task.steps.values())
    rule = results.rule_of(call, patched) if branches else None
    if mends and not (rule and rule.has_branches):
        raise Invalid(f"task {quoted(task.id)} has no branches out, so there is none to mend or skip")
    if rule and rule.for_each and patched.payload != results.run_of(task).payload:
        before, after = (_items(call, task, run) for run in (results.run_of(task), patched))
        if after != before:
            if mends:
                raise Invalid("this payload changes the list of items, so mend or skip them there")
            return Plan(_matched(task, branches, after), True, [f"the payload now gives {len(after):,} items"])
    notes = []
    for mend in mends:
        if mend.index >= len(branches) or branches[mend.index].state == "done":
            why = f"its branches are 0 to {len(branches) - 1}" if mend.index >= len(branches) else "that one is done"
            raise Refuse(common.REASON_NOT_FOUND, f"branch {mend.index} of task {quoted(task.id)} cannot change: {why}")
        old = branches[mend.index]
        if mend.item_json and not old.item:
            raise Invalid("a branch of `parallel` has no item to mend; change the payload, or skip it")
        item = mend.item_json and inputs.json(call, "the item", mend.item_json)
        branches[mend.index] = Step(
            task.id, old.id, old.target, item or old.item, old.target, "failed" if item else "done"
        )
        notes.append(f"branch {mend.index} was {'given another item' if item else 'skipped'}")
    return Plan(branches, False, notes)


def _items(call: Call, task: Task, run: Run) -> list[bytes]:
    rule = results.rule_of(call, run)
    found = items_of(rule, runs.context_of(task, run, msgspec.json.decode(run.payload)))
    if found.error:
        raise Refuse(common.REASON_CONDITION_FAILED, f"the for_each of rule {rule.id} would fail: {found.error}")
    return runs.encoded_items(call, results.workflow_of(call, run), rule, found.value)


def _matched(task: Task, branches: list[Step], items: list[bytes]) -> list[Step]:
    """Items are matched by value, so that taking one out of the list does not make the later ones run again."""
    finished: defaultdict[bytes, deque[Step]] = defaultdict(deque)
    for branch in branches:
        if branch.state == "done":
            finished[_canonical(branch.item)].append(branch)
    agent = branches[0].target
    return [
        same.popleft() if (same := finished.get(_canonical(item))) else Step(task.id, 0, agent, item, agent)
        for item in items
    ]


def _canonical(item: bytes) -> bytes:
    return msgspec.json.encode(msgspec.json.decode(item), order="sorted")


def apply(call: Call, task: Task, mended: Plan) -> None:
    if mended.is_new_list:
        call.emit(StepsCleared(task.id))
    for branch in mended.branches:
        if mended.is_new_list:
            call.emit(replace(branch, id=call.next_number()))
        elif branch is not task.steps[branch.id]:
            call.emit(branch)
    for text in mended.notes:
        trace.note(call, task, "mended", text)
