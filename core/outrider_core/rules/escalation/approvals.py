"""A question that a workflow planned. Only a person who names it and a choice can answer, or else its own deadline."""

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import escalations_pb2 as pb
from outrider_core.rules.escalation.deciders import Decider
from outrider_core.rules.shared import Call, Invalid, Refuse, quoted, results, trace
from outrider_core.rules.tasks import lifecycle, suspension
from outrider_core.rules.workflows import runs
from outrider_core.state.events import Escalation, Run, Visit
from outrider_core.state.world import Task


def require_choice(call: Call, escalation: Escalation, request: pb.ResolveRequest) -> None:
    task, choices = quoted(escalation.task), " or ".join(escalation.choices)
    if not choices:
        raise Refuse(
            common.REASON_APPROVAL, f"escalation {escalation.id} of task {task} is no approval, and has no choices"
        )
    if call.agent:
        raise Refuse(common.REASON_NOT_ASSIGNED, f"task {task} awaits an approval, which only a person can give")
    if request.action != pb.ACTION_CHOOSE or not request.escalation:
        question = common.Refusal.FromString(escalation.cause).message
        message = (
            f"task {task} awaits approval {escalation.id}, {quoted(question)}, which needs its id and a choice "
            f"of {choices}: `outrider resolve --escalation ID --choice STAGE`"
        )
        raise Refuse(common.REASON_APPROVAL, message)
    if request.to not in escalation.choices:
        raise Refuse(common.REASON_WRONG_STAGE, f"the choice is between {choices}, not {quoted(request.to)}")
    if request.add.ListFields():
        raise Invalid("an approval adds to no limit; `outrider limits` does")


def choose(call: Call, task: Task, run: Run | None, choice: str, decider: Decider, guidance: str) -> None:
    assert run
    what, escalation = f"{choice} was chosen", call.world.escalations[task.id]
    decider.note(call, task, escalation, "chosen", what, guidance, from_stage=run.stage, to_stage=choice)
    _go_on(call, task, replace(run, guidance=guidance), choice, decider.did(what))


def expire(call: Call, task: Task) -> None:
    run = results.run_of(task)
    if default := results.rule_of(call, run).default:
        outcome = f"nobody chose before the deadline, so the default {default} applies"
        trace.note(call, task, "chosen", outcome, from_stage=run.stage, to_stage=default)
        _go_on(call, task, run, default, outcome)
    else:
        lifecycle.close_escalation(call, task, outcome := "nobody chose before the deadline, and there is no default")
        lifecycle.end(call, task, "cancelled", outcome)


def _go_on(call: Call, task: Task, run: Run, choice: str, outcome: str) -> None:
    lifecycle.close_escalation(call, task, outcome)
    suspension.set_running(call, task, task.record)
    runs.route(call, task, runs.arrive(run, choice, Visit(run.stage, "", run.rule, choice, 0)))
