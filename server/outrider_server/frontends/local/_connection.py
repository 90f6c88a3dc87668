"""One caller's connection: cutting its bytes into frames, and answering each."""

import asyncio
from typing import NamedTuple

from outrider._local import HEADER, STATUSES
from outrider._transport.batches import BATCHES_IN_FLIGHT
from outrider._transport.methods import BATCH
from outrider_server.api.auth import Headers
from outrider_server.api.entry import Entry
from outrider_server.frontends.methods import Answer, serialised

_CALLS_IN_A_TURN = 16


class Service(NamedTuple):
    entry: Entry
    answers: dict[str, Answer]
    largest_request: int
    most_calls: int  # of one connection at once
    connections: set["Connection"]


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, service: Service) -> None:
        self.calls: dict[int, asyncio.Task[None]] = {}
        self._service = service
        self._loop = asyncio.get_running_loop()
        self._unread = bytearray()
        self._to_skip = 0  # the rest of a request that was too large
        self._batches = 0
        self._is_backed_up = False
        self._head: tuple[bytes, str, Headers] = (b"", "", tuple)  # the last one, since most repeat it

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]
        self._service.connections.add(self)

    def connection_lost(self, _: Exception | None) -> None:
        self._service.connections.discard(self)
        for call in self.calls.values():
            call.cancel()

    def pause_writing(self) -> None:
        """A caller that does not read its replies is not heard either."""
        self._is_backed_up = True
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self._is_backed_up = False
        self._go_on()

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        begun = 0
        while unread and not self._is_backed_up:
            if begun == _CALLS_IN_A_TURN:
                self._rest()
                return
            if self._to_skip:
                skipped = min(self._to_skip, len(unread))
                self._to_skip -= skipped
                del unread[:skipped]
                continue
            if len(unread) < HEADER.size:
                return
            number, head_size, size = HEADER.unpack_from(unread)
            start = HEADER.size + head_size
            if size > (most := self._service.largest_request):
                self._fail(number, "RESOURCE_EXHAUSTED", f"the request has {size:,} bytes, and may have {most:,}")
                self._to_skip = start + size
            elif len(unread) < start + size:
                return
            else:
                head, message = bytes(unread[HEADER.size : start]), bytes(unread[start : start + size])
                del unread[: start + size]
                self._begin(number, head, message)
                begun += 1

    def _rest(self) -> None:
        """Gives other callers a turn, and lets the replies so far show whether this one reads them."""
        self.transport.pause_reading()
        self._loop.call_soon(self._go_on)

    def _go_on(self) -> None:
        if not (self._is_backed_up or self.transport.is_closing()):
            self.transport.resume_reading()
            self.data_received(b"")

    def _begin(self, number: int, head: bytes, message: bytes) -> None:
        if not head:
            if call := self.calls.pop(number, None):
                call.cancel()
            return
        if head != self._head[0]:
            path, authorization, traceparent, *_ = (*head.decode(errors="replace").split("\n"), "", "")
            given = {"authorization": authorization, "traceparent": traceparent}
            self._head = head, path, {name: value for name, value in given.items() if value}.items
        _, path, headers = self._head
        if path not in self._service.answers:
            self._fail(number, "UNIMPLEMENTED", f"this sidecar has no method {path[:200]!r}")
        elif number in self.calls:
            self._fail(number, "INVALID_ARGUMENT", f"request {number} of this connection is still under way")
        elif len(self.calls) >= self._service.most_calls:
            self._fail(number, "UNAVAILABLE", f"this connection has {len(self.calls):,} calls under way; try again")
        else:
            self.calls[number] = self._loop.create_task(self._answer(number, path, message, headers))

    async def _answer(self, number: int, path: str, message: bytes, headers: Headers) -> None:
        entry, is_batch, this_call = self._service.entry, path == BATCH, self.calls.get(number)
        self._batches += is_batch
        try:
            # So few batches at once bound their caller's work, as a stream does.
            is_paced = is_batch and self._batches <= BATCHES_IN_FLIGHT
            answer = entry.streamed_batch if is_paced else self._service.answers[path]
            self._reply(number, 0, serialised(await answer(message, headers)))
        except Exception as error:
            code, text = entry.failure(error)
            self._fail(number, code.grpc, text)
        finally:
            self._batches -= is_batch
            if this_call and self.calls.get(number) is this_call:
                del self.calls[number]

    def _fail(self, number: int, status: str, text: str) -> None:
        self._reply(number, STATUSES.index(status), text.encode(errors="replace"))

    def _reply(self, number: int, status: int, body: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(HEADER.pack(number, status, len(body)) + body)
