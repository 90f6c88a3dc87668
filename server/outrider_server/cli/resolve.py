"""`outrider resolve`: decide what becomes of suspended tasks."""

from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer

from outrider import DEFAULT_ADDRESS
from outrider.models import TaskStatus
from outrider_server.cli import _amounts
from outrider_server.cli._client import Address, Json, Label, Since, Space, StateFilter, Until, connect
from outrider_server.cli._output import fail
from outrider_server.cli._selection import (
    Arbiter,
    DryRun,
    ReasonFilter,
    Selection,
    StageFilter,
    TaskId,
    Unfit,
    WorkflowFilter,
    act_on_each,
    deciding_as,
)


class Action(StrEnum):
    resume = "resume"
    reroute = "reroute"
    finish = "finish"
    cancel = "cancel"
    pass_on = "pass-on"


_DONE = {
    Action.resume: "resumed",
    Action.reroute: "rerouted",
    Action.finish: "finished",
    Action.cancel: "cancelled",
    Action.pass_on: "passed on",
}
_CARRIES_ON = (Action.resume, Action.reroute)


def command(
    id: TaskId = None,
    action: Annotated[Action, typer.Option(envvar="OUTRIDER_ACTION", help="The decision.")] = Action.resume,
    guidance: Annotated[
        str, typer.Option(envvar="OUTRIDER_GUIDANCE", help="Advice for the agents, or the reason for ending the task.")
    ] = "",
    tokens: _amounts.AddTokens = None,
    turns: _amounts.AddTurns = None,
    tool_calls: _amounts.AddToolCalls = None,
    cost: _amounts.AddCost = None,
    cost_micros: _amounts.AddCostMicros = None,
    time: _amounts.AddTime = None,
    to: Annotated[str, typer.Option(envvar="OUTRIDER_TO", help="The stage, or the agent, to reroute to.")] = "",
    payload: Annotated[
        str | None,
        typer.Option(envvar="OUTRIDER_PAYLOAD", metavar="JSON", help="An object to merge into a workflow's payload."),
    ] = None,
    state: StateFilter = None,
    label: Label = None,
    since: Since = None,
    until: Until = None,
    workflow: WorkflowFilter = None,
    stage: StageFilter = None,
    reason: ReasonFilter = None,
    arbiter: Arbiter = None,
    dry_run: DryRun = False,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Resume, reroute, finish, cancel or pass on suspended tasks. Exits 1 if any is refused."""
    selection = Selection(id, state, label, since, until, workflow, stage, reason)
    arbiter = deciding_as(arbiter)
    more = _amounts.given(
        "--add-cost", cost, tokens=tokens, turns=turns, tool_calls=tool_calls, cost_micros=cost_micros, time=time
    )
    options = _options(action, to, payload, more)
    with connect(address, space) as client:
        # Listed first, so that a task which is suspended anew in the meantime is refused, not decided unseen.
        escalations = {escalation.task.id: escalation for escalation in client.escalations(arbiter=arbiter)}

        def resolve(status: TaskStatus) -> None:
            if (escalation := escalations.get(status.id)) is None:
                raise Unfit(f"it is {status.state}, and has no escalation" + (arbiter and f" with arbiter {arbiter}"))
            if not dry_run:
                getattr(escalation, action.name)(*([to] if to else []), guidance, **options)
            elif action in _CARRIES_ON and not escalation.resumes_left:
                raise Unfit("it has used up escalation.max_resumes")
            elif "payload" in options and not status.workflow:
                raise Unfit("it runs no workflow, so it has no payload to change")
            elif to and status.workflow:
                client.task(status.id).retry(to, dry_run=True)  # asks whether its version has that stage

        tasks = selection.tasks(client, eligible=lambda status: status.id in escalations, arbiter=arbiter)
        act_on_each(client, tasks, resolve, _DONE[action], dry_run, as_json)


def _options(action: Action, to: str, payload: str | None, more: dict[str, Any]) -> dict[str, Any]:
    """A flag that the action would ignore is refused."""
    if bool(to) != (action is Action.reroute):
        fail("--action reroute and --to go together")
    if more and action not in _CARRIES_ON:
        fail(f"--add-{next(iter(more)).replace('_', '-')} goes with resume or reroute, not with {action}")
    if payload is None:
        return more
    if action in (Action.cancel, Action.pass_on):
        fail(f"--payload goes with resume, reroute or finish, not with {action}")
    try:
        return {**more, "payload": msgspec.json.decode(payload, type=dict)}
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        fail(f"--payload must be a JSON object: {error}")
