"""`outrider resolve`: decide what becomes of suspended tasks."""

from enum import StrEnum
from typing import Annotated, Any, NoReturn

import msgspec
import typer

from outrider import DEFAULT_ADDRESS, Approval, Client
from outrider.models import TaskStatus
from outrider.v1.escalations_pb2 import ACTION_CHOOSE
from outrider_server.cli import _amounts
from outrider_server.cli._amounts import flag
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
    escalation: Annotated[
        int | None,
        typer.Option(
            metavar="ID", min=1, max=2**63, help="The escalation or approval, by its id in `outrider escalations`."
        ),
    ] = None,
    choice: Annotated[str | None, typer.Option(metavar="STAGE", help="The answer to an approval.")] = None,
    action: Annotated[Action, typer.Option(envvar="OUTRIDER_ACTION", help="The decision.")] = Action.resume,
    decided_by: Annotated[str, flag("decided-by", "Your name, for the trace.")] = "",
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
    mend: Annotated[
        list[str] | None, typer.Option(metavar="INDEX=JSON", help="Run this item in a branch instead; repeatable.")
    ] = None,
    skip: Annotated[
        list[int] | None, typer.Option(metavar="INDEX", min=0, help="Leave a branch out; repeatable.")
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
    """Answer an approval, or resume, reroute, finish, cancel or pass on suspended tasks. Exits 1 if any is refused."""
    filters = (state, label, since, until, workflow, stage, reason)
    selection = None if escalation else Selection(id, *filters)
    if escalation and any(filters):
        fail("--escalation names one decision, so it takes no filters")
    arbiter = deciding_as(arbiter)
    more = _amounts.given(
        "--add-cost", cost, tokens=tokens, turns=turns, tool_calls=tool_calls, cost_micros=cost_micros, time=time
    )
    mends = _mends(action, mend, skip, bool(id or escalation))
    options = {**_options(action, to, payload, more), **mends, "decided_by": decided_by}
    if choice is not None and not escalation:
        fail("--choice needs --escalation ID; `outrider escalations` lists each approval with its id")
    if choice is not None and (action is not Action.resume or more or mend or skip or arbiter):
        fail("--choice goes only with --guidance, --payload and --decided-by")
    with connect(address, space) as client:
        # Listed first, so that a task which is suspended anew in the meantime is refused, not decided unseen.
        escalations = {each.task.id: each for each in client.escalations(arbiter=arbiter)}
        approvals = {} if arbiter else {each.task.id: each for each in client.approvals()}

        def resolve(status: TaskStatus) -> None:
            if approval := approvals.get(status.id):
                _require_choice(approval, choice)
                if not dry_run:
                    approval.choose(choice or "", guidance, **options)
            elif (found := escalations.get(status.id)) is None:
                raise Unfit(f"it is {status.state}, and has no escalation" + (arbiter and f" with arbiter {arbiter}"))
            elif choice is not None:
                raise Unfit("that is no approval, so it has no choices; decide it with --action")
            elif not dry_run:
                getattr(found, action.name)(*([to] if to else []), guidance, **options)
            elif action in _CARRIES_ON and not found.resumes_left:
                raise Unfit("it has used up escalation.max_resumes")
            elif "payload" in options and not status.workflow:
                raise Unfit("it runs no workflow, so it has no payload to change")
            elif to and status.workflow:
                client.task(status.id).retry(to, dry_run=True)  # asks whether its version has that stage

        if selection:
            tasks = selection.tasks(client, eligible=lambda status: status.id in escalations, arbiter=arbiter)
        else:
            open_ids = {each.id: each.task for each in (*escalations.values(), *approvals.values())}
            if escalation not in open_ids or id not in (None, open_ids[escalation].id):
                _say_why_not(client, id or "", escalation or 0, arbiter)
            tasks = [open_ids[escalation].status()]
        act_on_each(client, tasks, resolve, "answered" if choice else _DONE[action], dry_run, as_json)


def _require_choice(approval: Approval, choice: str | None) -> None:
    if choice not in approval.choices:
        wanted = f"--escalation {approval.id} --choice {' or '.join(approval.choices)}"
        raise Unfit(f"it asks {approval.question!r}; answer with {wanted}")


def _say_why_not(client: Client, task: str, escalation: int, arbiter: str) -> NoReturn:
    """The sidecar knows who decided it. A choice of nothing is always refused, so this changes nothing."""
    client._transport.call(
        "resolve", {"task": task, "escalation": escalation, "agent": arbiter, "action": ACTION_CHOOSE}
    )
    fail(f"escalation {escalation} is not open")


def _mends(action: Action, mend: list[str] | None, skip: list[int] | None, is_one_task: bool) -> dict[str, Any]:
    if not (mend or skip):
        return {}
    if action is not Action.resume or not is_one_task:
        fail("--mend and --skip go with resuming one task")
    items = {}
    for index, _, item in (given.partition("=") for given in mend or ()):
        try:
            items[int(index)] = msgspec.json.decode(item)
        except (ValueError, msgspec.MsgspecError, RecursionError) as error:
            fail(f'--mend takes a branch\'s index and its new item, such as 3=\'{{"url": "..."}}\': {error}')
    return {"mend": items, "skip": skip or ()}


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
