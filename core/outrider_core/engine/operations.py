"""The dispatch table: a handler for each RPC, and one for each kind of timer. The rest comes from the descriptors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from outrider._contract import METHODS
from outrider_core.engine import receipts
from outrider_core.rules.board import board, locks
from outrider_core.rules.budgets import budgets, costs
from outrider_core.rules.escalation import escalations
from outrider_core.rules.messaging import deltas, gateway, mail
from outrider_core.rules.shared import trace
from outrider_core.rules.shared.call import Call
from outrider_core.rules.tasks import pauses, purge, status, tasks, waits, watchdog
from outrider_core.rules.workflows import failures, steps, workflows
from outrider_core.state.timers import Timer

Handler = Callable[[Call, Any, Any], None]

# A handler serves the RPC that has its name.
_HANDLERS: list[Handler] = [
    board.get,
    board.put,
    board.delete,
    board.transact,
    board.list_entries,
    board.watch,
    board.get_history,
    locks.acquire_lock,
    locks.renew_lock,
    locks.release_lock,
    locks.break_lock,
    locks.list_locks,
    waits.list_waits,
    tasks.open_task,
    tasks.finish_task,
    tasks.cancel_task,
    status.get_task,
    status.list_tasks,
    trace.get_trace,
    purge.purge_task,
    watchdog.heartbeat,
    budgets.reserve,
    budgets.renew_hold,
    budgets.settle,
    budgets.release_hold,
    budgets.charge,
    budgets.raise_limits,
    costs.get_cost,
    gateway.send,
    mail.receive,
    mail.acknowledge,
    mail.get_message_state,
    mail.list_dead_letters,
    mail.resend_dead_letters,
    deltas.take_delta,
    workflows.start_workflow,
    workflows.retry_task,
    workflows.get_workflow,
    steps.claim_steps,
    steps.renew_step,
    steps.complete_step,
    steps.fail_step,
    escalations.list_escalations,
    escalations.resolve,
    pauses.pause,
    pauses.unpause,
]

# The field in which a request names the root task that it would create.
_CREATES = {"open_task": "name", "start_workflow": "id"}

TIMERS: dict[Timer, Callable[[Call, str, Any], None]] = {
    Timer.ENTRY: board.expire,
    Timer.LEASE: locks.expire,
    Timer.HOLD: budgets.expire,
    Timer.DELIVERY: mail.expire,
    Timer.STEP: failures.expire,
    Timer.TASK_TIME: watchdog.time_is_up,
    Timer.TASK_QUIET: watchdog.has_been_quiet,
    Timer.ESCALATION: escalations.expire,
    Timer.RECEIPT: receipts.expire,
}


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    method: MethodDescriptor
    handler: Handler
    request_type: Any
    response_type: Any
    writes: bool
    waits: bool
    has_task: bool
    has_agent: bool
    has_handle: bool
    # An agent that awaits a child task names that task, and is not in it.
    acts_in_task: bool
    creates: str | None
    # Its reply carries users' data, so a batch must measure it.
    bulky: bool


def _operation(name: str, method: MethodDescriptor) -> Operation:
    fields = method.input_type.fields_by_name
    replies = method.output_type.fields
    return Operation(
        name=name,
        method=method,
        handler={handler.__name__: handler for handler in _HANDLERS}[name],
        request_type=GetMessageClass(method.input_type),
        response_type=GetMessageClass(method.output_type),
        writes="serial" in fields,
        waits="wait_seconds" in fields,
        has_task="task" in fields,
        has_agent="agent" in fields,
        has_handle="handle" in fields,
        acts_in_task=name != "get_task",
        creates=_CREATES.get(name),
        bulky=any(field.message_type and field.name not in ("refusal", "would_refuse") for field in replies),
    )


OPERATIONS: dict[str, Operation] = {name: _operation(name, method) for name, method in METHODS.items()}
