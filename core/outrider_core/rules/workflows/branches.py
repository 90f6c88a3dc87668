"""The branches of a `parallel` or `for_each` rule: joining them when enough are done, and going on after a stop."""

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider_core.routing.table import Rule
from outrider_core.rules.budgets import settlement
from outrider_core.rules.shared import Call, Refuse, inputs, progress, quoted, results, trace
from outrider_core.rules.tasks import lifecycle, suspension
from outrider_core.rules.workflows import breakers, runs
from outrider_core.state.events import LeaseEnded, Run, Step, Visit
from outrider_core.state.world import Task

# With more branches than this, an entry for each would push the decisions out of the trace.
_MOST_BRANCHES_TRACED = 100


def _still_needed(task: Task, rule: Rule) -> int:
    unfinished = len(task.active_steps) + len(task.waiting_steps)
    return min(rule.quorum - (len(task.steps) - unfinished), unfinished) if rule.quorum else unfinished


def can_spare_its_failures(task: Task, rule: Rule) -> bool:
    alive = len(task.waiting_steps) + sum(task.steps[id].state != "failed" for id in task.active_steps)
    return alive >= _still_needed(task, rule)


def let_one_more_out(call: Call, task: Task, rule: Rule) -> None:
    if task.waiting_steps:
        runs.enqueue(call, task, task.steps[next(iter(task.waiting_steps))], rule)


def complete(call: Call, task: Task, step: Step, rule: Rule) -> None:
    is_last = _still_needed(task, rule) <= 1
    # A full space still lets a small task finish, but a large one must find room for each result.
    if not is_last and task.size > call.limits.value_bytes:
        call.require_room(len(step.result))
    breakers.count_success(call, step.agent)
    if is_last:
        _join(call, task, step, rule)
        return
    if len(task.steps) <= _MOST_BRANCHES_TRACED:
        note_done(call, task, step, rule.next[0], "finished its branch")
    call.emit(step)
    progress.note_branch_done(call, task, step)
    let_one_more_out(call, task, rule)


def _join(call: Call, task: Task, last: Step, rule: Rule) -> None:
    """Results that cannot be merged are not the last branch's fault, so they suspend the task instead of refusing."""
    run, stage = results.run_of(task), rule.next[0]
    branches = list({**task.steps, last.id: last}.values())
    done = [branch for branch in branches if branch.state == "done"]
    clash = _first_clash(done) if rule.into is None else None
    try:
        if clash:
            raise _conflict(run, *clash)
        encoded = results.merged(run, rule, [it if it.state == "done" else replace(it, result=b"") for it in branches])
        payload = inputs.parsed(call, "the payload with every branch's result", encoded)
    except Refuse as refuse:
        note_done(call, task, last, stage, "finished its branch")
        call.emit(last)
        for branch in clash[1] if clash else [last]:
            call.emit(replace(branch, state="failed"))
        suspension.stop(call, task, refuse.refusal)
        return
    agents = list(dict.fromkeys(branch.agent for branch in done if branch.result))
    if last.result:
        which = f"{len(done):,} needed" if len(done) < len(branches) else f"{len(done):,}"
        note_done(call, task, last, stage, f"finished the last of {which} branches, on to {stage}", agents=agents)
    else:
        trace.note(call, task, "joined", f"{run.stage}: on to {stage}", from_stage=run.stage, to_stage=stage)
    if others := [branch for branch in branches if branch.state != "done"]:
        _call_off(call, task, others)
    visit = Visit(run.stage, ", ".join(agents), rule.id, stage, max(branch.attempt for branch in done))
    runs.route(call, task, runs.arrive(replace(run, payload=encoded), stage, visit), payload)


def _call_off(call: Call, task: Task, others: list[Step]) -> None:
    """Ends what their agents took since the stage began. A model may have answered, so holds end as if they expired."""
    agents, since = {name for it in others for name in (it.target, it.agent)}, next(iter(task.steps))
    trace.note(call, task, "called_off", f"not needed any more: {len(others):,} of {len(task.steps):,} branches")
    children = [it for it in task.children.values() if it.record.opener in agents and it.record.number > since]
    for member in [task, *(descendant for child in children for descendant in child.tree())]:
        for hold in list(member.holds.values()):
            if hold.state == "held" and (member is not task or (hold.agent in agents and hold.id > since)):
                settlement.lapse(call, member, hold, "was left by a branch that is not needed,")
    for lease in [it for it in task.leases.values() if it.agent in agents and it.token > since]:
        call.emit(LeaseEnded(task.id, lease.key))
    for child in children:
        if not child.ended:
            lifecycle.end(call, child, "cancelled", "the branch that opened it is not needed any more")


def _first_clash(done: list[Step]) -> tuple[str, list[Step]] | None:
    writers: dict[str, list[Step]] = {}
    for branch in done:
        for key in results.keys_of(branch):
            writers.setdefault(key, []).append(branch)
    return next(((key, branches) for key, branches in writers.items() if len(branches) > 1), None)


def _conflict(run: Run, key: str, branches: list[Step]) -> Refuse:
    evidence = common.Evidence(agents=[branch.agent for branch in branches])
    for branch in branches:
        evidence.excerpts.add(sender=branch.agent, text=branch.result.decode()[: 8 * trace.TEXT_LENGTH])
    message = f"parallel branches {' and '.join(evidence.agents)} both wrote {quoted(key)} at {run.stage}"
    return Refuse(common.REASON_MERGE_CONFLICT, message, key=key[: trace.TEXT_LENGTH], evidence=evidence)


def note_done(call: Call, task: Task, step: Step, to_stage: str, what: str, **details: object) -> None:
    stage = results.run_of(task).stage
    details |= {"from_stage": stage, "to_stage": to_stage, "step": step.id, "attempt": step.attempt}
    trace.note(call, task, "step_done", f"{stage}: {step.agent} {what}", step.agent, **details)


def carry_on(call: Call, task: Task, run: Run) -> None:
    """After a suspension: puts stopped steps back in their queues, or routes again if none is out."""
    if not task.steps and not (run.rule and run.due):
        runs.route(call, task, replace(run, rule="", tried=b""))
        return
    call.emit(run)
    rule = results.rule_of(call, run)
    if task.steps and _still_needed(task, rule) <= 0:  # the rest were skipped
        _join(call, task, next(it for it in reversed(task.steps.values()) if it.state == "done"), rule)
        return
    for step in [task.steps[step_id] for step_id in sorted(task.active_steps)]:
        if step.state == "failed":
            runs.enqueue(call, task, Step(task.id, step.id, step.target, step.item, step.target), rule)
        elif step.state == "parked":
            runs.enqueue(call, task, step, rule)
    while task.waiting_steps and len(task.active_steps) < rule.max_parallel:
        let_one_more_out(call, task, rule)
