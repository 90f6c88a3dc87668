# Generated from _async/escalation.py by `make proto`.
from collections.abc import Mapping
from typing import Any, Unpack

from outrider import _wire
from outrider._sync.task import Task
from outrider._transport.blocking import Transport
from outrider._transport.methods import Fields
from outrider._wire import Additions
from outrider.v1 import escalations_pb2 as pb


class Escalation:
    """A suspended task that awaits a decision. Deciding is refused once someone else has."""

    def __init__(self, transport: Transport, message: pb.Escalation, deciding_as: str) -> None:
        self.id = message.id
        self.task = Task(transport, message.task)
        self.cause = _wire.refusal(message.cause)
        self.reason = self.cause.reason
        self.evidence = self.cause.evidence
        self.opened_at = message.opened_at
        self.arbiter = message.arbiter or None
        # A task that the arbiter can spend from while it decides.
        self.allowance_task = Task(transport, message.allowance_task) if message.allowance_task else None
        self.expires_in = message.expires_in if message.HasField("expires_in") else None
        self.resumes_left = message.resumes_left
        self._deciding_as = deciding_as

    def __repr__(self) -> str:
        return f"<escalation of task {self.task.id!r}: {self.cause.message}>"

    def resume(
        self, guidance: str = "", *, payload: Mapping[str, Any] | None = None, **add: Unpack[Additions]
    ) -> None:
        """Carries on with the evidence cleared. The agents involved get `guidance`; `payload` patches a workflow's."""
        self._decide(pb.ACTION_RESUME, guidance, payload, {"add": add})

    def reroute(
        self, to: str, guidance: str = "", *, payload: Mapping[str, Any] | None = None, **add: Unpack[Additions]
    ) -> None:
        """Resumes a workflow at the stage `to`, or any other task with a message to the agent `to`."""
        self._decide(pb.ACTION_REROUTE, guidance, payload, {"add": add, "to": to})

    def finish(self, note: str = "", *, payload: Mapping[str, Any] | None = None) -> None:
        self._decide(pb.ACTION_FINISH, note, payload, {})

    def cancel(self, note: str = "") -> None:
        self._decide(pb.ACTION_CANCEL, note, None, {})

    def pass_on(self, note: str = "") -> None:
        """Hands the decision to the next link of the chain."""
        self._decide(pb.ACTION_PASS_ON, note, None, {})

    def _decide(self, action: int, guidance: str, payload: Mapping[str, Any] | None, fields: Fields) -> None:
        patch = "" if payload is None else _wire.to_json(payload)
        decision = {"action": action, "guidance": guidance, "payload_json": patch}
        self.task._call("resolve", {"agent": self._deciding_as, "escalation": self.id, **decision, **fields})
