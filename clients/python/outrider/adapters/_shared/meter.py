"""One model call from start to end: report the results in its prompt, reserve, advise, settle, report its reply.

An adapter describes the call as its framework shows it, and that is held for. If the call then passes `wire`, the
provider's own request corrects the hold and its own response is charged, whatever the framework makes of either.
Otherwise the framework's count is charged.
"""

import contextlib
import math
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

from outrider._providers.exchange import Exchange, Json, Prompt, Reply
from outrider._transport.methods import Fields
from outrider.adapters._shared import wire
from outrider.adapters._shared.attempt import Attempt
from outrider.adapters._shared.failures import may_have_been_billed
from outrider.adapters._shared.reporter import Reporter
from outrider.adapters._shared.stop import Stopped
from outrider.adapters._shared.wire import current_call

Result = TypeVar("Result")

_ADVICE_TOKENS = 200


class ModelCall:
    """The adapter adds `advice` to its request, and `cap` if there is one. Then it finishes, fails or cancels."""

    def __init__(self, meter: "Meter", prompt: Prompt, blocks: bool) -> None:
        self.advice = ""
        self.cap: int | None = None
        self.asks_for_usage = False
        self.ended = False
        self.stopped: Stopped | None = None  # set if a request was refused at the wire, where nothing can be raised
        self.ends_with_its_stream = False  # for an adapter that hands a stream to its caller and sees no more of it
        self.has_reached_wire = False
        self._meter, self._prompt, self._blocks = meter.pinned(), prompt, blocks
        self._attempts: list[Attempt] = []
        self._advice: dict[tuple[str, ...], str] = {}
        self._first_model_sent = ""
        self._handled = sys.exception()

    async def begin(self) -> None:
        meter, prompt = self._meter, self._prompt
        if (outer := current_call.get()) and not outer.ended:
            await outer.settle_answered(self._blocks)  # or this call might wait for the hold of the one it is inside
        reports = meter.reports_of_results(prompt.results)
        if prompt.takes_advice and (reports or meter.own.advice):
            prompt.tokens += _ADVICE_TOKENS
        self._attempts.append(first := Attempt(meter, prompt))
        try:
            await first.reserve(reports, self._blocks)
        except BaseException:
            self.cancel(None)
            raise
        self.cap, self.asks_for_usage = first.cap, meter.settings.stream_usage and not first.only_watches
        if prompt.takes_advice and meter.own.advice:
            self._advice, meter.own.advice = meter.own.advice, {}
            self.advice = "[Outrider] " + " ".join(self._advice.values())

    async def sending(self, exchange: Exchange, blocks: bool) -> tuple[Attempt, Json]:
        """A request is about to leave. Returns what covers it, and the body to send. Raises `Stopped`."""
        if self.cap:
            exchange.take_back(self.cap, self._prompt.cap)
        sent = exchange.prompt()
        sent.host = urlsplit(exchange.url).hostname or ""
        # The framework's name for the model is the better one where the request gives only a deployment's.
        self._first_model_sent = self._first_model_sent or sent.model
        sent.model = (sent.model == self._first_model_sent and self._prompt.model) or sent.model
        self.has_reached_wire = True
        await self.settle_answered(blocks)
        attempt = next((it for it in self._attempts if not it.exchange), None)
        if attempt and attempt.covers(sent):
            attempt.prompt.host = sent.host
        else:
            if attempt:
                await self._end(attempt, blocks)
            sent.tokens = exchange.tokens()
            self._attempts.append(attempt := Attempt(self._meter, sent))
            await attempt.reserve([], blocks)
        attempt.exchange = exchange
        is_lowered = attempt.cap and sent.least_cap and (not sent.cap or attempt.cap < sent.cap)
        cap = exchange.capped(attempt.cap) if attempt.cap and is_lowered else {}
        return attempt, {**exchange.body, **cap, **(exchange.asking_for_usage() if self.asks_for_usage else {})}

    async def settle_answered(self, blocks: bool) -> None:
        for attempt in [it for it in self._attempts if it.exchange and it.exchange.ended]:
            await self._end(attempt, blocks)

    def reply_on_wire(self) -> Reply:
        return next((it.exchange.reply() for it in reversed(self._attempts) if it.exchange), Reply())

    @property
    def is_billed(self) -> bool:
        """False if the provider rejected every request that the call made."""
        return not self.has_reached_wire or any(it.exchange for it in self._attempts)

    @property
    def is_streaming(self) -> bool:
        return any(it.exchange and not it.exchange.ended for it in self._attempts)

    async def finish(self, reply: Reply) -> None:
        """Raises `Stopped` if the reply must not be acted on."""
        if self.stopped:
            await self.fail()
            raise self.stopped
        if self.ended:
            return
        self.ended, meter = True, self._meter
        reports, outcomes = meter.reports_of(reply, self._prompt.news), None
        try:
            while self._attempts:
                is_last = len(self._attempts) == 1
                outcomes = await self._end(self._attempts[0], self._blocks, reply, reports if is_last else [])
        finally:
            self._end_later(reply)
        if outcomes is None:
            outcomes = await meter.sidecar.links[self._blocks].report(meter.memory, reports)
        meter.keep_work(reply.text)
        meter.memory.metered_calls.update((call.id, -math.inf) for call in reply.calls)
        await meter.heed(reports, outcomes, self._blocks)
        meter.memory.metered_calls.update((call.id, time.monotonic()) for call in reply.calls if call.id)

    async def fail(self, reply: Reply | None = None) -> None:
        """`reply` is the part that came. With None, a call that did not pass the wire is known not to be billed."""
        self._give_up()
        try:
            while self._attempts:
                await self._end(self._attempts[0], self._blocks, reply)
        finally:
            self._end_later(reply)

    def cancel(self, reply: Reply | None) -> None:
        """As `fail`, where nothing can be waited for."""
        self._give_up()
        self._end_later(reply)

    def _give_up(self) -> None:
        if not self.ended:
            self._meter.own.advice = self._advice | self._meter.own.advice  # for the call that is tried next
        self.ended = True

    async def _end(
        self, attempt: Attempt, blocks: bool, reply: Reply | None = None, reports: Sequence[Fields] = ()
    ) -> list[Any]:
        self._attempts.remove(attempt)
        return await self._meter.sidecar.end(attempt.hold, self._charge(attempt, reply), blocks, reports)

    def _end_later(self, reply: Reply | None) -> None:
        while self._attempts:
            attempt = self._attempts.pop(0)
            self._meter.sidecar.end_later(attempt.hold, self._charge(attempt, reply))

    def _charge(self, attempt: Attempt, reply: Reply | None) -> Fields | None:
        # A framework may have read a stream whose frames we cannot.
        if self.has_reached_wire and not (
            attempt.exchange and attempt.exchange.is_unreadable and reply and reply.usage
        ):
            reply = attempt.exchange.reply() if attempt.exchange else None
        if reply and attempt.cap and reply.usage and reply.usage.output_tokens == attempt.cap * attempt.prompt.choices:
            cause = "raise max_output_tokens or the budget"
            self._meter.sidecar.complain(f"Outrider cut a reply at {attempt.cap} tokens: {cause}")
        return attempt.charge_for(reply) if reply else None

    async def failed_with(self, error: BaseException, reply: Reply | None = None) -> None:
        """Raises `Stopped` if the error is only how a stop at the wire came out."""
        if not (reply or self.ends_with_its_stream) and may_have_been_billed(error, self._handled):
            reply = Reply()
        if not isinstance(error, Exception):
            return self.cancel(reply)
        await self.fail(reply)
        if self.stopped:
            raise self.stopped from None
        return None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        wire.tap()
        token = current_call.set(self)
        try:
            yield
        finally:
            current_call.reset(token)


def is_metered() -> bool:
    """Whether a guard further out is metering this call. One that has sent its own request is not."""
    return (call := current_call.get()) is not None and not (call.ended or call.has_reached_wire)


class Meter(Reporter):
    """Each method raises `Stopped` if the run is to end."""

    async def begin(self, prompt: Prompt, blocks: bool) -> ModelCall:
        call = ModelCall(self, prompt, blocks)
        await call.begin()
        return call

    async def call(
        self,
        prompt: Prompt,
        invoke: Callable[[ModelCall], Awaitable[Result]],
        read: Callable[[Result], Reply] | None,
        blocks: bool,
    ) -> Result:
        """With no `read`, the caller finishes the call when its reply has come."""
        call = await self.begin(prompt, blocks)
        try:
            with call.running():
                result = await invoke(call)
            if read:
                await call.finish(read(result))
        except BaseException as error:
            await call.failed_with(error)
            raise
        return result

    async def stream(
        self,
        prompt: Prompt,
        invoke: Callable[[ModelCall], AsyncIterator[Result]],
        read: Callable[[list[Result]], Reply],
        is_last: Callable[[Result], bool],
        blocks: bool,
    ) -> AsyncGenerator[Result, None]:
        """The reply is judged before its last item is given, so that nobody acts on one that is refused."""
        call = await self.begin(prompt, blocks)
        seen: list[Result] = []
        items = None
        try:
            items = invoke(call)
            while True:
                try:
                    with call.running():
                        seen.append(await anext(items))
                except StopAsyncIteration:
                    break
                if is_last(seen[-1]):
                    await call.finish(read(seen))
                yield seen[-1]
            await call.finish(read(seen))
        except BaseException as error:
            await call.failed_with(error, read(seen) if seen and not call.ended else None)
            raise
        finally:
            if isinstance(items, AsyncGenerator):
                await items.aclose()
