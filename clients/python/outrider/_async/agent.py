"""An agent's handle: its board, its locks, its spending and its mail."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from outrider import _deltas, _wire
from outrider._async.board import AsyncBoard, AsyncLock
from outrider._async.hold import AsyncHold
from outrider._transport.aio import Transport
from outrider._transport.methods import Fields
from outrider._wire import TaskOptions
from outrider.errors import OutriderError
from outrider.models import Change, Delta, Message, Spend, Verdict
from outrider.v1 import gateway_pb2

if TYPE_CHECKING:
    from outrider._async.task import AsyncTask


@dataclass(frozen=True)
class AsyncReceivedMessage(Message):
    _reader: "AsyncAgent" = field(repr=False, compare=False)

    async def ack(self) -> None:
        """Until this is called, the message may be delivered again."""
        await self._reader._call("acknowledge", {"ids": [self.id]})


class AsyncAgent:
    """Make one for each thread of control: handles with one name are replicas, and share a mailbox."""

    def __init__(self, task: "AsyncTask", name: str) -> None:
        self.task = task
        self.name = name
        self._transport: Transport = task._transport
        handle = os.urandom(8).hex()
        self._caller: Fields = {"task": task.id, "agent": name, "handle": handle}
        self.board = AsyncBoard(self._transport, task.id, name, handle)
        self.space_board = AsyncBoard(self._transport, "", name, handle, task.id)

    def __repr__(self) -> str:
        return f"<agent {self.name!r} of task {self.task.id!r}>"

    async def _call(self, method: str, fields: Fields, wait: float = 0) -> Any:
        return await self._transport.call(method, {**fields, **self._caller}, wait)

    def lock(self, key: str | Iterable[str], *, prefix: bool = False, ttl: float = 30.0, wait: float = 0) -> AsyncLock:
        """Short for `board.lock`."""
        return self.board.lock(key, prefix=prefix, ttl=ttl, wait=wait)

    async def reserve(
        self,
        tokens: int | None = None,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        model: str = "",
        billing: _wire.Billing | None = None,
        ttl: float = 60.0,
        wait: float = 0,
        request_id: str | None = None,
    ) -> AsyncHold:
        """Raises `BudgetExceeded`. `wait` waits for room that others hold, never for room that is spent."""
        fields = _wire.usage_fields(self._caller, tokens, input_tokens, output_tokens, 0, model, billing)
        fields["ttl_seconds"] = _wire.positive("ttl", ttl)
        if request_id is not None:
            fields["request_id"] = request_id
        return AsyncHold(self._transport, self._caller, await self._transport.call("reserve", fields, wait), ttl)

    async def charge(
        self,
        tokens: int | None = None,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
        model: str = "",
        billing: _wire.Billing | None = None,
        request_id: str | None = None,
    ) -> Spend:
        """Reserves and settles at once."""
        fields = _wire.usage_fields(self._caller, tokens, input_tokens, output_tokens, cached_tokens, model, billing)
        response = await self._transport.call("charge", {**fields, "request_id": request_id})
        return Spend(response.tokens, response.cost_micros, 0, _wire.refusals(response.would_refuse))

    async def send(
        self,
        to: str,
        text: str,
        *,
        tokens: int | None = None,
        verdict_only: bool = False,
        polling: bool = False,
        vector: Sequence[float] | None = None,
        request_id: str | None = None,
    ) -> Verdict:
        """Takes a turn, and charges `tokens` or an estimate. With `verdict_only=True` it only asks for the verdict."""
        fields = {
            "to": to,
            "text": text,
            "tokens": tokens,
            "verdict_only": verdict_only,
            "polling": polling,
            "vector": None if vector is None else list(map(float, vector)),
            "request_id": request_id,
            **self._caller,
        }
        return _wire.verdict(await self._transport.call("send", fields))

    async def tool_call(
        self,
        tool: str,
        arguments: str | Mapping[str, Any] = "",
        *,
        call_id: str = "",
        polling: bool = False,
        tokens: int | None = None,
        request_id: str | None = None,
    ) -> Verdict:
        """Asks whether a tool may be called. Declare `polling` for a call that is meant to be repeated."""
        fields = {"to": tool, "call_id": call_id, "polling": polling, "tokens": tokens, "request_id": request_id}
        return await self._report(gateway_pb2.KIND_TOOL_CALL, arguments, fields)

    async def tool_result(
        self,
        tool: str,
        result: Any,
        *,
        call_id: str = "",
        failed: bool | None = None,
        tokens: int | None = None,
        request_id: str | None = None,
    ) -> Verdict:
        """Reports what a tool gave back, by which a repeated call is told from progress."""
        fields = {"to": tool, "call_id": call_id, "failed": failed, "tokens": tokens, "request_id": request_id}
        return await self._report(gateway_pb2.KIND_TOOL_RESULT, result, fields)

    async def _report(self, kind: int, content: Any, fields: Fields) -> Verdict:
        text = content if isinstance(content, str) else _wire.to_json(content)
        return _wire.verdict(await self._call("send", {"kind": kind, "text": text, **fields}))

    async def receive(
        self, *, wait: float = 0, sender: str = "", max_messages: int = 100, ack_timeout: float | None = None
    ) -> list[AsyncReceivedMessage]:
        """Empty if `wait` runs out. Waiting for one `sender` may raise `Deadlock`."""
        fields = {"sender": sender, "max_messages": max_messages, "ack_timeout_seconds": ack_timeout}
        response = await self._call("receive", fields, wait)
        return [_wire.plain(AsyncReceivedMessage, message, _reader=self) for message in response.messages]

    async def message_state(self, message_id: str) -> str:
        """How far one of a verdict's `message_ids` has got: "queued", "delivered", "acknowledged" or "dead"."""
        response = await self._call("get_message_state", {"id": message_id})
        return _wire.enum_name(gateway_pb2.MessageState, response.state, "MESSAGE_STATE_")

    async def delta(self) -> Delta:
        """The messages and the changes to `board` that this agent has not seen. They now count as seen."""
        messages: list[Message] = []
        changes: list[Change] = []
        while True:
            try:
                response = await self._call("take_delta", {})
            except OutriderError:
                if not (messages or changes):
                    raise
                break  # earlier pages already count as seen, so raising would lose them
            messages += (_wire.plain(Message, message) for message in response.messages)
            for change in response.changes:
                seen = _wire.entry(change.seen) if change.HasField("seen") else None
                changes.append(Change(_wire.entry(change.entry), seen))
            if not response.more:
                break
        return Delta(tuple(messages), tuple(changes), _deltas.render(messages, changes))

    async def heartbeat(self, *, quiet_for: float = 0, awaits_person: bool = False) -> None:
        """Tells the watchdog that the task is alive, and to expect nothing for `quiet_for` seconds.

        `awaits_person` stops the clock of `max_time` until the task next reserves, sends or gives a heartbeat.
        """
        await self._call("heartbeat", {"quiet_for_seconds": quiet_for, "awaits_person": awaits_person})

    async def child(self, name: str = "", **options: Unpack[TaskOptions]) -> "AsyncTask":
        """Opens a child task that can talk with this agent. Waiting for its `result` is a wait by this handle."""
        response = await self._call("open_task", _wire.task_fields(name, options))
        return type(self.task)(self._transport, response.id, self._caller)
