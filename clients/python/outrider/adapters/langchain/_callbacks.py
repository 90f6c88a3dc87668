"""Meters the model calls that no middleware or guarded model sees, wherever in a run they are made.

A callback can block a call but not change it, so these get no advice and no cap.
"""

import contextlib
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from outrider import _coroutines
from outrider.adapters._shared.meter import Meter, ModelCall, is_metered
from outrider.adapters._shared.stop import Stopped
from outrider.adapters.langchain._messages import prompt_of, reply_of

# One call may be seen by the handlers of several graphs, each inside the last. The first to see it pays.
_calls: dict[UUID, ModelCall] = {}
_nested: ContextVar["MeteringHandler | None"] = ContextVar("outrider_nested_calls", default=None)
register_configure_hook(_nested, inheritable=True)


def _in_either_run(method: Callable[..., Awaitable[None]]) -> Any:
    """LangChain runs a sync callback of an async run in a small pool, where calls that wait would starve the rest."""

    def bind(handler: "MeteringHandler") -> Callable[..., Any]:
        async def in_loop(*arguments: Any, **named: Any) -> None:
            await method(handler, False, *arguments, **named)

        def in_thread(*arguments: Any, **named: Any) -> None:
            _coroutines.run(method(handler, True, *arguments, **named))

        return in_loop if _is_async_dispatch() else in_thread

    return property(bind)


def _is_async_dispatch() -> bool:
    """A sync call on a loop's thread looks the same but for its caller, and would drop a coroutine's refusal."""
    caller = sys._getframe(2)
    return bool(caller.f_code.co_flags & inspect.CO_COROUTINE)


class MeteringHandler(BaseCallbackHandler):
    raise_error = True
    run_inline = True

    def __init__(self, meter: Meter, ending: Callable[[Stopped], Exception]) -> None:
        self._meter, self._ending = meter, ending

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
        meter = self._meter.named(name) if (name := metadata.get("lc_agent_name")) else self._meter
        try:
            _calls[run_id] = await meter.begin(prompt, blocks)
        except Stopped as stopped:
            raise self._ending(stopped) from None

    async def _end(self, blocks: bool, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if call := _calls.pop(run_id, None):
            try:
                await call.finish(reply_of(_message_in(response)))
            except Stopped as stopped:
                raise self._ending(stopped) from None

    async def _error(self, blocks: bool, error: BaseException, *, run_id: UUID, **named: Any) -> None:
        if call := _calls.pop(run_id, None):
            partial = reply_of(_message_in(named.get("response")))
            reply = partial if partial.text or partial.calls or partial.usage else None
            if isinstance(error, Exception):
                await call.fail(reply)
            else:
                call.cancel(reply)

    on_chat_model_start = _in_either_run(_start)
    on_llm_end = _in_either_run(_end)
    on_llm_error = _in_either_run(_error)


def _message_in(response: LLMResult | None) -> BaseMessage | None:
    generations = response.generations[0] if response and response.generations else ()
    return getattr(generations[0], "message", None) if generations else None
