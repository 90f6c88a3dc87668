"""The dispatch table: a handler for each RPC, and one for each kind of timer. The rest comes from the descriptors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from outrider._contract import METHODS
from outrider_core.engine import receipts
from outrider_core.rules.board import board, locks
from outrider_core.rules.budgets import budgets, costs, periods, settlement
from outrider_core.rules.escalation import escalations, funding, listing
from outrider_core.rules.messaging import deltas, gateway, mail
from outrider_core.rules.shared import Call, trace
from outrider_core.rules.spaces import deletion
from outrider_core.rules.tasks import deadlock, pauses, purge, status, tasks, watchdog
from outrider_core.rules.workflows import failures, runs, steps, workflows
from outrider_core.state.timers import Timer

Handler = Callable[[Call, Any, Any], None]

# The modules that hold handlers, a subject to a line. A handler serves the RPC that has its name.
_SUBJECTS = (
    (board, locks),
    (budgets, settlement, costs),
    (tasks, status, trace, purge, watchdog, deadlock, pauses),
    (gateway, mail, deltas),
    (workflows, steps),
    (escalations, listing, funding),
    (deletion,),
)

# The field in which a request names the root task that it would create.
_CREATES = {"open_task": "name", "start_workflow": "id"}

TIMERS: dict[Timer, Callable[[Call, str, Any], None]] = {
    Timer.ENTRY: board.expire,
    Timer.LEASE: locks.expire,
    Timer.HOLD: settlement.expire,
    Timer.DELIVERY: mail.expire,
    Timer.STEP: failures.expire,
    Timer.TASK_TIME: watchdog.time_is_up,
    Timer.TASK_QUIET: watchdog.has_been_quiet,
    Timer.ESCALATION: escalations.expire,
    Timer.RECEIPT: receipts.expire,
    Timer.ROUTE: runs.go_on,
    Timer.ACCOUNT: periods.close,
    Timer.ALERT: periods.end_alert,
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
    has_agent_task: bool
    # False for `get_task`: an agent that awaits a child task names it, but does not count as present in it.
    acts_in_task: bool
    creates: str | None
    # Its reply carries users' data, so a batch must measure it.
    bulky: bool


def _operation(name: str, method: MethodDescriptor) -> Operation:
    handlers = [getattr(module, name) for modules in _SUBJECTS for module in modules if hasattr(module, name)]
    assert len(handlers) == 1, f"the RPC {method.name} needs one handler called {name}, and has {len(handlers)}"
    fields = method.input_type.fields_by_name
    replies = method.output_type.fields
    return Operation(
        name=name,
        method=method,
        handler=handlers[0],
        request_type=GetMessageClass(method.input_type),
        response_type=GetMessageClass(method.output_type),
        writes="serial" in fields,
        waits="wait_seconds" in fields,
        has_task="task" in fields,
        has_agent="agent" in fields,
        has_handle="handle" in fields,
        has_agent_task="agent_task" in fields,
        acts_in_task=name != "get_task",
        creates=_CREATES.get(name),
        bulky=any(field.message_type and field.name not in ("refusal", "would_refuse") for field in replies),
    )


OPERATIONS: dict[str, Operation] = {name: _operation(name, method) for name, method in METHODS.items()}
