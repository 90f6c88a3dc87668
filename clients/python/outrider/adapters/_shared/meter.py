"""One model call from start to end: report the results in its prompt, reserve, advise, settle, report its reply."""

import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from outrider._providers.exchange import Prompt, Reply, Usage, estimate
from outrider.adapters._shared.options import USUAL_OUTPUT_TOKENS
from outrider.adapters._shared.reporter import Reporter, name_of
from outrider.adapters._shared.sidecar import Hold
from outrider.errors import OutriderError, Refused

Result = TypeVar("Result")

_FEWEST_OUTPUT_TOKENS = 64
_FRAMING_TOKENS = 32  # what a provider may put round a reply when it becomes input
# A long wait is made of short ones, since a sidecar that has gone is noticed only when one ends.
_WAIT_SLICE_SECONDS = 1.0

# The call being made, so that a guard inside another does not charge for it again.
current_call: ContextVar["ModelCall | None"] = ContextVar("outrider_model_call", default=None)


class ModelCall:
    """The adapter adds `advice` to its request, and `cap` if there is one. Then it finishes, fails or cancels."""

    def __init__(self, meter: "Meter", prompt: Prompt, blocks: bool) -> None:
        self.advice = ""
        self.cap: int | None = None
        self.ended = False
        self._meter, self._prompt, self._blocks = meter, prompt, blocks
        self._model = name_of(prompt.model) if prompt.model else ""
        self.hold = Hold(meter.caller, opens_task=meter.settings.shadow)
        self._advice: dict[tuple[str, ...], str] = {}
        self.held = Usage(0, 0)

    async def begin(self) -> None:
        meter, prompt = self._meter, self._prompt
        await meter.report_results(prompt.results, self._blocks)
        if prompt.takes_advice and meter.own.advice:
            self._advice, meter.own.advice = meter.own.advice, {}
            self.advice = "[Outrider] " + " ".join(self._advice.values())
        if prompt.cap is None and not meter.settings.shadow:
            self.cap = meter.settings.max_output_tokens
        kept = meter.memory.contexts.get(prompt.continues or "", 0)
        output = prompt.cap or meter.settings.max_output_tokens or USUAL_OUTPUT_TOKENS
        self.held = Usage(prompt.tokens + kept + (estimate(self.advice) if self.advice else 0), output * prompt.choices)
        try:
            try:
                await self._reserve()
                meter.sidecar.renew(self.hold)
            except OutriderError as error:
                meter.stop_unless_allowed(error)
        except BaseException:
            self.cancel()
            raise

    async def _reserve(self) -> None:
        settings, link = self._meter.settings, self._meter.sidecar.links[self._blocks]
        deadline = time.monotonic() + settings.wait
        while True:
            wait = max(min(deadline - time.monotonic(), _WAIT_SLICE_SECONDS), 0)
            try:
                return await link.reserve(self.hold, self.held.fields(self._model), wait)
            except Refused as refused:
                passing = refused.reason in ("held", "paused") and time.monotonic() < deadline
                if settings.shadow or not (passing or self._ask_for_less(refused)):
                    raise

    def _ask_for_less(self, refused: Refused) -> bool:
        """A call with no cap of its own gets what is left as its cap, since it may need no more."""
        limit, prompt, (given, wanted, _) = refused.limit, self._prompt, self.held
        if prompt.cap or refused.reason not in ("token_limit", "cost_limit", "space_budget") or not limit:
            return False
        affordable = int((given + wanted) * (limit.value - limit.used) // max(limit.requested, 1))
        cap = min(affordable - given, wanted - 1) // prompt.choices
        if cap < _FEWEST_OUTPUT_TOKENS:
            return False
        self.cap, self.held = cap, Usage(given, cap * prompt.choices)
        return True

    async def finish(self, reply: Reply) -> None:
        """Raises `Stopped` if the reply must not be acted on."""
        if self.ended:
            return
        meter = self._meter
        reports = meter.reports_of(reply, self._prompt.news)
        outcomes = await meter.sidecar.end(self.hold, self._used(reply), self._blocks, reports)
        if self.cap and reply.usage and reply.usage.output_tokens == self.held.output_tokens:
            meter.sidecar.complain(f"Outrider cut a reply at {self.cap} tokens: raise max_output_tokens or the budget")
        meter.keep_work(reply.text)
        meter.memory.metered_calls.update((call.id, None) for call in reply.calls)
        await meter.heed(reports, outcomes, self._blocks)

    async def fail(self, reply: Reply | None = None) -> None:
        """Releases the hold, or settles it for the part of a `reply` that came."""
        if not self.ended:
            await self._meter.sidecar.end(self.hold, self._used(reply), self._blocks)

    def cancel(self, reply: Reply | None = None) -> None:
        """As `fail`, where nothing can be waited for."""
        if not self.ended:
            self._meter.sidecar.end_later(self.hold, self._used(reply))

    def _used(self, reply: Reply | None) -> dict[str, object] | None:
        self.ended = True
        if reply is None:
            self._meter.own.advice = self._advice | self._meter.own.advice  # for the call that is tried next
            return None
        given, most, _ = self.held
        usage = reply.usage or Usage(given, min(estimate(reply.text, reply.calls), most))
        if reply.id:
            self._meter.memory.contexts[reply.id] = usage.input_tokens + usage.output_tokens + _FRAMING_TOKENS
        return usage.fields(name_of(reply.model) if reply.model else self._model)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        token = current_call.set(self)
        try:
            yield
        finally:
            current_call.reset(token)


def is_metered() -> bool:
    """Whether a guard further out is metering this call."""
    return (call := current_call.get()) is not None and not call.ended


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
        except Exception:
            await call.fail()
            raise
        except BaseException:
            call.cancel()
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
        except Exception:
            await call.fail(read(seen) if seen else None)
            raise
        except BaseException:
            call.cancel(read(seen) if seen else None)
            raise
        finally:
            if isinstance(items, AsyncGenerator):
                await items.aclose()
