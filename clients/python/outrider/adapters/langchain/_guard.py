"""The guard for hand-built graphs."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any, TypeVar, Unpack

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import Runnable, RunnableBinding, ensure_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from outrider import _coroutines
from outrider._providers.exchange import Reply
from outrider.adapters._shared.meter import Meter, ModelCall, is_metered
from outrider.adapters._shared.options import Options
from outrider.adapters._shared.reporter import AnyAgent
from outrider.adapters._shared.stop import Stopped
from outrider.adapters._shared.subclass import overriding, unguarded_class
from outrider.adapters.langchain._callbacks import MeteringHandler
from outrider.adapters.langchain._messages import advised, capped, prompt_of, reply_of, settings_of

_Guarded = TypeVar("_Guarded", bound=Runnable[Any, Any])


def guard(runnable: _Guarded, agent: AnyAgent, **options: Unpack[Options]) -> _Guarded:
    """A copy of a chat model, or of a compiled graph, whose model calls spend from the agent's task.

    In a graph a stop is an interrupt, whose value is the `Stopped`'s facts. Elsewhere `Stopped` is raised.
    """
    if not isinstance(runnable, Runnable):
        raise TypeError(f"expected a chat model or a compiled graph, not {type(runnable).__name__}")
    guarded: _Guarded = _guarded(runnable, Meter.of_agent(agent, options))
    return guarded


def _guarded(runnable: Any, meter: Meter) -> Any:
    if isinstance(runnable, BaseChatModel):
        return _metered(runnable, meter)
    if isinstance(runnable, RunnableBinding) and isinstance(runnable.bound, BaseChatModel):
        return runnable.model_copy(update={"bound": _metered(runnable.bound, meter)})
    return runnable.with_config(callbacks=[MeteringHandler(meter, _ending, judges_tools=True)])


def _ending(stopped: Stopped) -> Exception:
    """An interrupt is how a graph ends early and keeps its state, through subgraphs and tools."""
    node = ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns")
    facts = {"outrider_stop": stopped.reason, "text": stopped.text, "work": stopped.work}
    return GraphInterrupt([Interrupt.from_ns(facts, node)]) if node else stopped


def _read_chunks(chunks: list[Any]) -> Reply:
    if chunks and isinstance(chunks[0], AIMessageChunk):
        return reply_of(add_ai_message_chunks(*chunks))
    return reply_of(chunks[0] if chunks else None)  # a model that cannot stream gives one whole message


def _metered(model: BaseChatModel, meter: Meter) -> BaseChatModel:
    base = unguarded_class(model)

    def prepare(self: Any, send: Callable[..., Any], given: Any, config: Any, named: dict[str, Any]) -> tuple[Any, Any]:
        messages = self._convert_input(given).to_messages()

        def invoke(call: ModelCall) -> Any:
            return send(capped(self, call), advised(messages, call), config, **named)

        return prompt_of(messages, settings_of(self, named)), invoke

    async def call(self: Any, send: Callable[..., Any], given: Any, config: Any, named: Any, blocks: bool) -> Any:
        if is_metered():
            return await send(self, given, config, **named)
        try:
            return await meter.call(*prepare(self, send, given, config, named), reply_of, blocks)
        except Stopped as stopped:
            raise _ending(stopped) from None

    async def chunks(
        self: Any, send: Callable[..., Any], given: Any, config: Any, named: Any, blocks: bool
    ) -> AsyncGenerator[Any, None]:
        if is_metered():
            items = send(self, given, config, **named)
        else:
            items = meter.stream(*prepare(self, send, given, config, named), _read_chunks, lambda _: False, blocks)
        try:
            async with aclosing(items):
                async for item in items:
                    yield item
        except Stopped as stopped:
            raise _ending(stopped) from None

    def stream_in_thread(*arguments: Any, **named: Any) -> AsyncIterator[Any]:
        return _coroutines.as_async(base.stream(*arguments, **named))

    def invoke(self: Any, input: Any, config: Any = None, **named: Any) -> Any:
        return _coroutines.run(call(self, _coroutines.awaitable(base.invoke), input, config, named, True))

    async def ainvoke(self: Any, input: Any, config: Any = None, **named: Any) -> Any:
        return await call(self, base.ainvoke, input, config, named, False)

    def stream(self: Any, input: Any, config: Any = None, **named: Any) -> Any:
        return _coroutines.iterate(chunks(self, stream_in_thread, input, config, named, True))

    def astream(self: Any, input: Any, config: Any = None, **named: Any) -> Any:
        return chunks(self, base.astream, input, config, named, False)

    # The callback meters the ways in that pass none of these methods, such as `generate`.
    own = model.callbacks or []
    others = [it for it in own if not isinstance(it, MeteringHandler)] if isinstance(own, list) else None
    changes = {} if others is None else {"callbacks": [*others, MeteringHandler(meter, _ending)]}
    return overriding(model.model_copy(update=changes), invoke=invoke, ainvoke=ainvoke, stream=stream, astream=astream)
