# Generated from _async/task.py by `make proto`.
import json
from typing import Any, Unpack

from outrider import _wire
from outrider._sync.agent import Agent
from outrider._sync.board import Board
from outrider._transport.blocking import Transport
from outrider._transport.methods import Fields
from outrider._wire import Additions, TaskOptions
from outrider.errors import InvalidCall, Refused
from outrider.models import CostLine, Mail, Message, Refusal, TaskStatus, TraceEntry
from outrider.v1.gateway_pb2 import MessageState


class Task:
    """A handle on a task. It prints as its id, and equals its id and any other handle on that task."""

    def __init__(self, transport: Transport, id: str, opener: Fields | None = None) -> None:
        if not id:
            raise InvalidCall("a task's id cannot be empty")
        self.id = id
        self.board = Board(transport, id)
        self._transport = transport
        self._opener = opener or {}

    def __repr__(self) -> str:
        return f"<task {self.id!r}>"

    def __str__(self) -> str:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | Task) and str(other) == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def _call(self, method: str, fields: Fields, wait: float = 0) -> Any:
        return self._transport.call(method, {**fields, "task": self.id}, wait)

    def agent(self, name: str) -> Agent:
        return Agent(self, name)

    def child(self, name: str = "", **options: Unpack[TaskOptions]) -> "Task":
        """Opens a sandbox that spends from this task. It can talk to nobody outside; see `Agent.child`."""
        return Task(self._transport, (self._call("open_task", _wire.task_fields(name, options))).id)

    def status(self) -> TaskStatus:
        return _wire.status((self._call("get_task", {})).status)

    def result(self, *, wait: float = 0) -> Any:
        """A finished workflow's payload, or a finished task's exports.

        Raises `Refused` if the task was cancelled, or is suspended when `wait` ends; `TimeoutError` if still running.
        """
        response = self._call("get_task", {**self._opener, "with_result": True}, wait)
        status = _wire.status(response.status)
        if status.state == "done":
            return json.loads(response.result_json or "null")
        message = f"task {self.id!r} is {status.state}" + (f": {status.note}" if status.note else "")
        if status.state == "running":
            hint = f", at stage {status.stage!r}; is a worker running for the agent that its trace names?"
            raise TimeoutError(f"{message} after {wait:g} s" + (hint if status.stage else ""))
        raise Refused(Refusal("task_suspended" if status.state == "suspended" else "task_ended", message))

    def finish(self, exports: Any = None) -> None:
        """Ends the task as done, and cancels its unfinished descendants. `exports` becomes its `result`."""
        self._call("finish_task", {"exports_json": "" if exports is None else _wire.to_json(exports)})

    def cancel(self, note: str = "") -> None:
        self._call("cancel_task", {"note": note})

    def purge(self, *, remove_labels: bool = False) -> None:
        """Removes a finished root task's content, and its descendants', from the store's files. Its totals stay."""
        self._call("purge_task", {"remove_labels": remove_labels})

    def raise_limits(self, **add: Unpack[Additions]) -> None:
        self._call("raise_limits", {"add": add})

    def set_limits(self, **to: Unpack[Additions]) -> None:
        """Raises or lowers the limits that are given. What is held already may still be spent."""
        self._call("raise_limits", {"to": to})

    def retry(self, from_stage: str = "", *, latest_workflow: bool = False, dry_run: bool = False) -> None:
        """Runs a workflow task again from a stage, by default the one it is at, with its present payload."""
        self._call(
            "retry_task", {"from_stage": from_stage, "latest_workflow": latest_workflow, "dry_run": dry_run}
        )

    def trace(self) -> list[TraceEntry]:
        found: list[TraceEntry] = []
        while True:
            response = self._call("get_trace", {"after_sequence": found[-1].sequence if found else 0})
            found += (_wire.plain(TraceEntry, note, details=json.loads(note.details_json)) for note in response.entries)
            if not response.more:
                return found

    def cost(self) -> list[CostLine]:
        """Who spent what, in this task and its descendants."""
        found: list[CostLine] = []
        while True:
            response = self._call("get_cost", {"offset": len(found)})
            found += (_wire.plain(CostLine, line) for line in response.lines)
            if not response.more:
                return found

    def mail(self, recipient: str = "") -> list[Mail]:
        """The unacknowledged messages of one agent or of all. Looking at them delivers nothing."""
        found: list[Mail] = []
        while True:
            response = self._call("list_mail", {"recipient": recipient, "offset": len(found)})
            states = (_wire.enum_name(MessageState, state, "MESSAGE_STATE_") for state in response.states)
            found += (_wire.plain(Mail, it, state=state) for it, state in zip(response.messages, states, strict=True))
            if not response.more:
                return found

    def dead_letters(self) -> list[Message]:
        found: list[Message] = []
        while True:
            response = self._call("list_dead_letters", {"offset": len(found)})
            found += (_wire.plain(Message, message) for message in response.messages)
            if not response.more:
                return found

    def resend_dead_letters(self, *message_ids: str) -> int:
        """Puts these dead letters, or all, back in their mailboxes. Returns how many went."""
        return int((self._call("resend_dead_letters", {"ids": message_ids})).resent)
