"""Meters the model calls that no middleware or guarded model sees, wherever in a run they are made, and judges tools.

A callback can block a call but not change it, so these get no advice, and a cap only at the wire.
"""

import contextlib
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.callbacks import GraphCallbackHandler

from outrider import _coroutines
from outrider._providers.exchange import ToolCall
from outrider.adapters._shared import wire
from outrider.adapters._shared.meter import Meter, ModelCall, is_metered
from outrider.adapters._shared.stop import Stopped
from outrider.adapters.langchain._messages import prompt_of, reply_of

_ON_THE_WIRE = ("openai", "azure", "anthropic")
# One call may be seen by the handlers of several graphs, each inside the last. The first to see it pays.
_calls: dict[UUID, ModelCall] = {}
_nested: ContextVar["MeteringHandler | None"] = ContextVar("outrider_nested_calls", default=None)
register_configure_hook(_nested, inheritable=True)


def _in_either_run(method: Callable[..., Awaitable[None]]) -> Any:
    """Makes a callback that is async in an async run and sync otherwise, and that ends the run at a stop.

    LangChain runs a sync callback of an async run in a small pool, where calls that wait would starve the rest.
    """

    def bind(handler: "MeteringHandler") -> Callable[..., Any]:
        async def run(blocks: bool, arguments: Any, named: Any) -> None:
            try:
                await method(handler, blocks, *arguments, **named)
            except Stopped as stopped:
                raise handler._ending(stopped) from None

        async def in_loop(*arguments: Any, **named: Any) -> None:
            await run(False, arguments, named)

        def in_thread(*arguments: Any, **named: Any) -> None:
            _coroutines.run(run(True, arguments, named))

        return in_loop if _is_async_dispatch() else in_thread

    return property(bind)


def _is_async_dispatch() -> bool:
    """Only the calling frame tells, since a sync run can be on a loop's thread. It would not await a coroutine."""
    caller = sys._getframe(2)
    return bool(caller.f_code.co_flags & inspect.CO_COROUTINE)


class MeteringHandler(GraphCallbackHandler):
    raise_error = True
    run_inline = True

    def __init__(self, meter: Meter, ending: Callable[[Stopped], Exception], judges_tools: bool = False) -> None:
        self._meter, self._ending, self._judges_tools = meter, ending, judges_tools

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        token = _nested.set(self)
        try:
            yield
        finally:
            _nested.reset(token)

    async def _start(
        self, blocks: bool, _: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **named: Any
    ) -> None:
        if is_metered() or run_id in _calls:
            return
        metadata = named.get("metadata") or {}
        known = {"model_id": metadata.get("ls_model_name"), "max_new_tokens": metadata.get("ls_max_tokens")}
        prompt = prompt_of(messages[0], {**known, **(named.get("invocation_params") or {})})
        prompt.takes_advice = False
        # The calls of one `generate` share a context, so the wire could not tell them apart.
        is_alone = named.get("batch_size", 1) == 1
        if prompt.cap and not (is_alone and metadata.get("ls_provider") in _ON_THE_WIRE):
            prompt.least_cap = None
        meter = self._meter.named(name) if (name := metadata.get("lc_agent_name")) else self._meter
        _calls[run_id] = call = await meter.begin(prompt, blocks)
        if is_alone:
            wire.tap()
            wire.current_call.set(call)  # it is never reset, since a call that has ended counts for nothing

    async def _end(self, blocks: bool, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if call := _calls.pop(run_id, None):
            await call.finish(reply_of(_message_in(response)))

    async def _error(self, blocks: bool, error: BaseException, *, run_id: UUID, **named: Any) -> None:
        if call := _calls.pop(run_id, None):
            partial = reply_of(_message_in(named.get("response")))
            reply = partial if partial.text or partial.calls or partial.usage else None
            await call.failed_with(error, reply)

    async def _tool_start(self, blocks: bool, tool: Any, *_: Any, **named: Any) -> None:
        if self._judges_tools:
            await self._meter.before_tool(
                ToolCall(named.get("tool_call_id") or "", tool.get("name") or "", None), blocks
            )

    async def _interrupt(self, blocks: bool, event: Any) -> None:
        if self._judges_tools and not any(
            isinstance(it.value, dict) and "outrider_stop" in it.value for it in event.interrupts
        ):
            await self._meter.await_person(blocks)

    on_chat_model_start = _in_either_run(_start)
    on_tool_start = _in_either_run(_tool_start)
    on_interrupt = _in_either_run(_interrupt)
    on_llm_end = _in_either_run(_end)
    on_llm_error = _in_either_run(_error)


def _message_in(response: LLMResult | None) -> BaseMessage | None:
    generations = response.generations[0] if response and response.generations else ()
    return getattr(generations[0], "message", None) if generations else None
