from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from outrider import _wire
from outrider._async.task import AsyncTask
from outrider._transport.aio import Transport
from outrider._wire import Additions
from outrider.models import FailedBranch
from outrider.v1 import escalations_pb2 as pb

Payload = Mapping[str, Any]


class _Question:
    def __init__(self, transport: Transport, message: pb.Escalation, deciding_as: str = "") -> None:
        self.id = message.id
        self.task = AsyncTask(transport, message.task)
        self.stage = message.stage
        self.opened_at = message.opened_at
        self.expires_in = message.expires_in if message.HasField("expires_in") else None
        self._deciding_as = deciding_as

    async def _decide(
        self, action: int, guidance: str, payload: Payload | None, decided_by: str, **fields: Any
    ) -> None:
        patch = "" if payload is None else _wire.to_json(payload)
        decision = {"action": action, "guidance": guidance, "payload_json": patch, "decided_by": decided_by}
        await self.task._call("resolve", {"agent": self._deciding_as, "escalation": self.id, **decision, **fields})


class AsyncApproval(_Question):
    """A question that a workflow asks a person. Choosing is refused once someone else has."""

    def __init__(self, transport: Transport, message: pb.Escalation) -> None:
        super().__init__(transport, message)
        self.question = message.cause.message
        self.choices = tuple(message.choices)
        self.default = message.default_choice or None

    def __repr__(self) -> str:
        return f"<approval {self.id} of task {self.task.id!r}: {self.question}>"

    async def choose(
        self, choice: str, guidance: str = "", *, payload: Payload | None = None, decided_by: str = ""
    ) -> None:
        """The workflow goes on at the stage `choice`. `decided_by` is the person's name, for the trace."""
        await self._decide(pb.ACTION_CHOOSE, guidance, payload, decided_by, to=choice)


class AsyncEscalation(_Question):
    """A suspended task that awaits a decision. Deciding is refused once someone else has.

    In each decision, `decided_by` is the name of the person who made it, for the trace.
    """

    def __init__(self, transport: Transport, message: pb.Escalation, deciding_as: str) -> None:
        super().__init__(transport, message, deciding_as)
        self.cause = _wire.refusal(message.cause)
        self.reason = self.cause.reason
        self.evidence = self.cause.evidence
        self.arbiter = message.arbiter or None
        # A task that the arbiter can spend from while it decides.
        self.allowance_task = AsyncTask(transport, message.allowance_task) if message.allowance_task else None
        self.resumes_left = message.resumes_left
        self.failed_branches = tuple(_wire.plain(FailedBranch, branch) for branch in message.failed_branches)

    def __repr__(self) -> str:
        return f"<escalation of task {self.task.id!r}: {self.cause.message}>"

    async def resume(
        self,
        guidance: str = "",
        *,
        payload: Payload | None = None,
        mend: Mapping[int, Any] | None = None,
        skip: Iterable[int] = (),
        decided_by: str = "",
        **add: Unpack[Additions],
    ) -> None:
        """Carries on with the evidence cleared. The agents involved get `guidance`; `payload` patches a workflow's.

        `mend` gives branches other items, and `skip` leaves branches out. Both go by a branch's index.
        """
        mends = [{"index": index, "item_json": _wire.to_json(item)} for index, item in (mend or {}).items()]
        mends += ({"index": index} for index in skip)
        await self._decide(pb.ACTION_RESUME, guidance, payload, decided_by, add=add, mends=mends)

    async def reroute(
        self,
        to: str,
        guidance: str = "",
        *,
        payload: Payload | None = None,
        decided_by: str = "",
        **add: Unpack[Additions],
    ) -> None:
        """Resumes a workflow at the stage `to`, or any other task with a message to the agent `to`."""
        await self._decide(pb.ACTION_REROUTE, guidance, payload, decided_by, add=add, to=to)

    async def finish(self, note: str = "", *, payload: Payload | None = None, decided_by: str = "") -> None:
        await self._decide(pb.ACTION_FINISH, note, payload, decided_by)

    async def cancel(self, note: str = "", *, decided_by: str = "") -> None:
        await self._decide(pb.ACTION_CANCEL, note, None, decided_by)

    async def pass_on(self, note: str = "", *, decided_by: str = "") -> None:
        """Hands the decision to the next link of the chain."""
        await self._decide(pb.ACTION_PASS_ON, note, None, decided_by)
