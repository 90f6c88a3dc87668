"""What a token may do. What depends on state is judged as the call runs, since a batch can change it."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from xxhash import xxh3_128_hexdigest

from outrider.v1.common_pb2 import Serial
from outrider.v1.pipeline_pb2 import BatchRequest
from outrider_core.engine.dispatch import Command, Forbidden, command_at
from outrider_core.engine.operations import OPERATIONS, Handler, Operation
from outrider_core.fastpath.wire import FastCall
from outrider_core.patterns import matches
from outrider_core.rules.escalation.escalations import GUIDANCE_SENDER, resolve
from outrider_core.rules.shared.call import Call
from outrider_core.rules.shared.outcomes import quoted
from outrider_server.api.auth import Grant, Role

_FOR_AGENTS = (
    *("get", "put", "delete", "transact", "list_entries", "watch", "get_history"),
    *("acquire_lock", "renew_lock", "release_lock", "list_locks", "list_waits"),
    *("open_task", "get_task", "finish_task", "cancel_task", "heartbeat", "list_tasks", "get_trace"),
    *("reserve", "renew_hold", "settle", "release_hold", "charge", "get_cost"),
    *("send", "receive", "acknowledge", "get_message_state", "list_dead_letters", "list_mail", "take_delta"),
    *("claim_steps", "renew_step", "complete_step", "fail_step", "get_workflow"),
)
_FOR_ARBITERS = ("list_escalations", "resolve")
# An operation that is missing here is for supervisors only.
LEAST_ROLE = dict.fromkeys(_FOR_AGENTS, Role.agent) | dict.fromkeys(_FOR_ARBITERS, Role.arbiter)

# In these, an empty `agent` stands for any agent, or for a person.
_NEEDS_A_NAME = frozenset(("renew_step", "complete_step", "fail_step", *_FOR_ARBITERS))
# In these, `agent` is not the caller.
_NAMES_ANOTHER = frozenset(("pause", "unpause"))
_SPENDING = ("reserve", "charge", "settle", "send")
_OWN_LABELS = "outrider."
_TREE_LIMITS = ("max_depth", "max_descendants")


class Permit:
    def __init__(self, grant: Grant) -> None:
        self.grant = grant
        self._is_unbound = grant.role is Role.supervisor and "*" in grant.agents and not grant.labels
        self._signed_resolve = replace(OPERATIONS["resolve"], handler=partial(resolve, token=grant.name))
        self._guarded = {
            name: replace(OPERATIONS[name], handler=partial(self._guard, guard, OPERATIONS[name].handler))
            for name, guard in _GUARDS.items()
        }

    def enter(self, request: Any) -> None:
        """For a request or batch that came by itself."""
        if not matches(space := request.space or "default", self.grant.spaces) or self.grant.role is Role.monitor:
            raise self.may_not(f"act in space {quoted(space)}")
        if serial := getattr(request, "serial", None):
            self._set_apart(serial)

    def _set_apart(self, serial: Serial) -> None:
        """A lane's last reply is kept for a retry, and no other token may read or supersede it."""
        if serial.lane:
            serial.lane = xxh3_128_hexdigest(f"{self.grant.name}\n{serial.lane}".encode())

    def vet(self, operation: Operation, request: Any) -> Operation:
        """Raises `Forbidden`, or returns the operation to run, which may yet raise it."""
        if operation.name == "resolve":
            operation = self._signed_resolve
        if self._is_unbound:
            return operation
        role, name = self.grant.role, operation.name
        if role < (least := LEAST_ROLE.get(name, Role.supervisor)):
            raise self.may_not(f"call {operation.method.name}, which needs the role {least.name}")
        if name == "cancel_task" and request.labels and role < Role.supervisor:
            raise self.may_not("cancel tasks by their labels, which needs the role supervisor")
        if operation.has_agent and name not in _NAMES_ANOTHER:
            if not self.speaks_as(agent := request.agent):
                raise self.may_not(f"act as agent {quoted(agent)}")
            if not agent and name in _NEEDS_A_NAME and role < Role.supervisor:
                hint = "; use --arbiter NAME, or escalations(arbiter=NAME)" if name in _FOR_ARBITERS else ""
                raise self.may_not(f"call {operation.method.name} without naming its agent{hint}")
        operation = self._guarded.get(name, operation) if role < Role.supervisor else operation
        return self._bound_to_labels(operation, request) if self.grant.labels else operation

    def _bound_to_labels(self, operation: Operation, request: Any) -> Operation:
        """Keeps a caller from escaping a label's budget by leaving the label out, or by spending from another task."""
        if operation.creates and not getattr(request, "task", ""):
            request.labels.update(self.grant.labels)
        elif operation.name in _SPENDING:
            return replace(operation, handler=partial(self._guard, _has_its_labels, operation.handler))
        return operation

    def screen(self, batch: BatchRequest, commands: list[Command | FastCall]) -> None:
        """Takes off the fast path, which asks nobody, each call that `vet` would forbid."""
        if self._is_unbound:
            return
        names = {command.agent for command in commands if type(command) is FastCall}
        if strangers := {name for name in names if not self.speaks_as(name)}:
            for index, command in enumerate(commands):
                if type(command) is FastCall and command.agent in strangers:
                    commands[index] = command_at(batch, index)

    def speaks_as(self, agent: str) -> bool:
        """No name at all is nobody else's. The sidecar's own is, and so is CHILD/AGENT, so `*` covers neither."""
        if not agent or agent in self.grant.agents:
            return True
        return agent != GUIDANCE_SENDER and "/" not in agent and matches(agent, self.grant.agents)

    def may_not(self, what: str) -> Forbidden:
        return Forbidden(f"token {quoted(self.grant.name)} ({self.grant.role.name}) may not {what}")

    def _guard(self, guard: "_Guard", handler: Handler, call: Call, request: Any, response: Any) -> None:
        guard(self, call, request)
        handler(call, request, response)


@lru_cache(maxsize=4096)
def permit_for(grant: Grant) -> Permit:
    return Permit(grant)


def _may_open(permit: Permit, call: Call, request: Any) -> None:
    """Its ancestors' limits bind a child, but a profile also sets its detectors, rates and shadow mode."""
    if call.task_id:
        profile, usual = request.profile, call.task().record.profile if request.profile else ""
    elif not permit.grant.opens_tasks:
        raise permit.may_not(
            "open a root task, which needs the role supervisor or `opens_tasks`; task(id) attaches to an open one"
        )
    elif request.shadow or request.limits.ListFields() or any(map(request.HasField, _TREE_LIMITS)):
        raise permit.may_not("choose a root task's limits or shadow mode; those come from its profile")
    else:
        profile, usual = request.profile or "default", "proxy"
    if profile != usual and not matches(profile, permit.grant.profiles):
        raise permit.may_not(f"give a task the profile {quoted(profile)}, which is not among the token's `profiles`")
    if any(label.startswith(_OWN_LABELS) for label in request.labels):
        raise permit.may_not(f"set a label that starts with {_OWN_LABELS!r}")


def _has_its_labels(permit: Permit, call: Call, request: Any) -> None:
    if missing := set(permit.grant.labels).difference(call.task().labels):
        raise permit.may_not(
            f"spend from task {quoted(call.task_id)}, which lacks its label {quoted('='.join(min(missing)))}"
        )


def _no_escalation(permit: Permit, call: Call, request: Any) -> None:
    for task in call.task().tree():
        if task.record.state == "suspended":
            raise permit.may_not(f"end task {quoted(task.id)} while it is suspended; its escalation decides that")


def _no_escalation_or_workflow(permit: Permit, call: Call, request: Any) -> None:
    _no_escalation(permit, call, request)
    if call.task().run:
        raise permit.may_not("finish a workflow's task, which ends when it reaches a terminal stage")


def _own_hold(permit: Permit, call: Call, request: Any) -> None:
    if (hold := call.task().holds.get(request.hold)) and not permit.speaks_as(hold.agent):
        raise permit.may_not(f"use a hold of agent {quoted(hold.agent)}")


def _own_lease(permit: Permit, call: Call, claim: Any) -> None:
    """A fencing token is no secret: any refusal shows it."""
    for lease in map(call.scope().leases.get, (claim.key, *getattr(claim, "more_keys", ()))):
        if lease and lease.token == claim.token and not permit.speaks_as(lease.agent):
            raise permit.may_not(f"use a lock of agent {quoted(lease.agent)}")


def _own_fences(permit: Permit, call: Call, request: Any) -> None:
    for fence in request.fences:
        _own_lease(permit, call, fence)


_Guard = Callable[[Permit, Call, Any], None]
# For every role below supervisor.
_GUARDS: dict[str, _Guard] = {
    "open_task": _may_open,
    "finish_task": _no_escalation_or_workflow,
    "cancel_task": _no_escalation,
    **dict.fromkeys(("renew_hold", "settle", "release_hold"), _own_hold),
    **dict.fromkeys(("renew_lock", "release_lock"), _own_lease),
    **dict.fromkeys(("put", "delete", "transact"), _own_fences),
}
