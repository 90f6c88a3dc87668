"""AutoGen AgentChat: `guard(model_client, coder)` meters an agent, and `OutriderTermination(task)` ends its team."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Unpack

from outrider._providers.estimate import estimate
from outrider._providers.exchange import Prompt, Reply, ToolCall, ToolResult
from outrider._providers.usage import FREE, usage_in
from outrider.adapters._shared.board import tools_of
from outrider.adapters._shared.extras import needs
from outrider.adapters._shared.meter import Meter, ModelCall
from outrider.adapters._shared.options import Options
from outrider.adapters._shared.reporter import AnyAgent, AnyTask, Reporter, name_of
from outrider.adapters._shared.stop import Stopped

with needs("autogen"):
    from autogen_agentchat.base import TerminatedException, TerminationCondition
    from autogen_agentchat.messages import (
        BaseAgentEvent,
        BaseChatMessage,
        HandoffMessage,
        StopMessage,
        ToolCallExecutionEvent,
        ToolCallRequestEvent,
        ToolCallSummaryMessage,
    )
    from autogen_core import ComponentModel, FunctionCall, Image
    from autogen_core.models import (
        AssistantMessage,
        ChatCompletionClient,
        CreateResult,
        FunctionExecutionResult,
        FunctionExecutionResultMessage,
        LLMMessage,
        ModelInfo,
        RequestUsage,
        UserMessage,
    )
    from autogen_core.tools import FunctionTool, Tool

__all__ = ["OutriderTermination", "board_tools", "guard"]

# By name, since each client needs a library of its own.
_CAP_FIELDS = {
    "BaseOpenAIChatCompletionClient": "max_completion_tokens",
    "BaseOllamaChatCompletionClient": "num_predict",
}


def guard(client: ChatCompletionClient, agent: AnyAgent, **options: Unpack[Options]) -> ChatCompletionClient:
    """A model client that spends from the agent's task. When it is stopped, it answers with the reason."""
    if not isinstance(client, ChatCompletionClient):
        raise TypeError(f"expected an AutoGen model client, not {type(client).__name__}")
    return _MeteredClient(
        client.inner if isinstance(client, _MeteredClient) else client, Meter.of_agent(agent, options)
    )


def board_tools(agent: AnyAgent, *, locks: bool = False) -> list[FunctionTool]:
    """The task's board, for an agent's `tools=`."""
    return [FunctionTool(tool.acall, tool.acall.__doc__ or "") for tool in tools_of(agent, locks)]


class OutriderTermination(TerminationCondition):
    """Reports a team's messages, and ends its run when one is refused or a guarded client has been stopped."""

    def __init__(self, task: AnyTask | AnyAgent, **options: Unpack[Options]) -> None:
        self._team = Reporter.of_team(task, options)
        self._terminated = False
        self._speakers: list[str] = []  # the last two, newest first
        self._request = ""

    @property
    def terminated(self) -> bool:
        return self._terminated

    async def __call__(self, messages: Sequence[BaseAgentEvent | BaseChatMessage]) -> StopMessage | None:
        if self._terminated:
            raise TerminatedException("Termination condition has already been reached")
        try:
            for message in messages:
                await self._report(message)
        except Stopped as stopped:
            self._terminated = True
            return StopMessage(content=stopped.text, source="Outrider")
        return None

    async def _report(self, message: BaseAgentEvent | BaseChatMessage) -> None:
        member, memory = self._team.named(message.source), self._team.memory
        if isinstance(message, ToolCallRequestEvent):
            if calls := [_call_of(call) for call in message.content if call.id not in memory.metered_calls]:
                await member.report_calls(calls, self._request, False)
        elif isinstance(message, ToolCallExecutionEvent):
            await member.report_results(map(_result_of, reversed(message.content)), False)
        elif isinstance(message, BaseChatMessage) and message.source == "user":
            self._request = message.to_text()
        elif isinstance(message, BaseChatMessage):
            text = message.to_text()
            if memory.stop and memory.stop.text in text:
                raise memory.stop
            if not isinstance(message, ToolCallSummaryMessage):
                member.keep_work(text)
                await self._say(member, message, text)

    async def _say(self, member: Reporter, message: BaseChatMessage, text: str) -> None:
        others = [name for name in self._speakers if name != message.source]
        self._speakers = [message.source, *others[:1]]
        if to := message.target if isinstance(message, HandoffMessage) else member.settings.talks_to:
            await member.say(to, text, self._request, False)
        else:  # all hear it, and the detectors judge it as a reply to whoever spoke before
            await member.say_aloud(name_of(self._speakers[-1]), text, self._request, False)

    async def reset(self) -> None:
        """The team calls this whenever a run ends. The task's spending stays."""
        self._terminated = False
        self._speakers, self._request = [], ""


def _call_of(call: FunctionCall) -> ToolCall:
    return ToolCall(call.id, call.name, call.arguments)


def _result_of(result: FunctionExecutionResult) -> ToolResult:
    return ToolResult(result.call_id, result.content, result.is_error or None)


def _content_of(message: LLMMessage) -> Any:
    if isinstance(message.content, str):
        return message.content
    return [{"type": "image"} if isinstance(part, Image) else part for part in message.content]


def _reply_of(seen: Sequence[str | CreateResult]) -> Reply:
    if not (seen and isinstance(result := seen[-1], CreateResult)):
        return Reply(text="".join(part for part in seen if isinstance(part, str)))
    usage = FREE if result.cached else usage_in(vars(result.usage))
    if isinstance(result.content, str):
        return Reply(usage, text=result.content)
    return Reply(usage, text=result.thought or "", calls=[_call_of(call) for call in result.content])


def _answer_with(stopped: Stopped, named: Mapping[str, Any]) -> CreateResult:
    if named.get("json_output"):  # no text would fit the caller's schema
        raise stopped
    return CreateResult(finish_reason="stop", content=stopped.text, usage=RequestUsage(0, 0), cached=False)


def _innermost(client: ChatCompletionClient) -> ChatCompletionClient:
    """The client inside wrappers such as a cache."""
    wrapped = [it for it in getattr(client, "__dict__", {}).values() if isinstance(it, ChatCompletionClient)]
    return _innermost(wrapped[0]) if len(wrapped) == 1 else client


class _MeteredClient(ChatCompletionClient):
    def __init__(self, inner: ChatCompletionClient, meter: Meter) -> None:
        self.inner, self._meter = inner, meter
        # The interface shows neither the model nor its settings, but AutoGen's own clients all keep them here.
        model = _innermost(inner)
        self._create_args: Mapping[str, Any] = getattr(model, "_create_args", {})
        kinds = [base.__name__ for base in type(model).__mro__]
        self._cap_field = next((_CAP_FIELDS[kind] for kind in kinds if kind in _CAP_FIELDS), "max_tokens")

    def _prompt(self, messages: Sequence[LLMMessage], named: Mapping[str, Any]) -> Prompt:
        settings, schema = {**self._create_args, **named.get("extra_create_args", {})}, named.get("json_output")
        tools = [tool.schema if isinstance(tool, Tool) else tool for tool in named.get("tools", ())]
        schemas = [*tools, schema.model_json_schema()] if hasattr(schema, "model_json_schema") and schema else tools
        answered = (it for it in reversed(messages) if isinstance(it, FunctionExecutionResultMessage))
        last = messages[-1] if messages else None
        caps = map({**(settings.get("options") or {}), **settings}.get, (self._cap_field, "max_tokens"))
        return Prompt(
            settings.get("model") or "",
            estimate([{"role": message.type, "content": _content_of(message)} for message in messages], schemas),
            next((cap for cap in caps if cap and cap > 0), None),
            (_result_of(result) for message in answered for result in reversed(message.content)),
            news=_content_of(last) if isinstance(last, UserMessage) else None,
            takes_advice=not (isinstance(last, AssistantMessage) and isinstance(last.content, list)),
        )

    def _request(
        self, call: ModelCall, messages: Sequence[LLMMessage], named: Mapping[str, Any]
    ) -> tuple[Sequence[LLMMessage], dict[str, Any]]:
        extra = dict(named.get("extra_create_args", {}))
        # OpenAI's clients are capped at the wire, which keeps the cap out of the key of a cache.
        if call.cap and self._cap_field != "max_completion_tokens":
            extra[self._cap_field] = call.cap
        advice = [UserMessage(content=call.advice, source="Outrider")] if call.advice else []
        return [*messages, *advice], {**named, "extra_create_args": extra}

    async def create(self, messages: Sequence[LLMMessage], **named: Any) -> CreateResult:
        async def invoke(call: ModelCall) -> CreateResult:
            sent, arguments = self._request(call, messages, named)
            return await self.inner.create(sent, **arguments)

        try:
            return await self._meter.call(self._prompt(messages, named), invoke, lambda it: _reply_of([it]), False)
        except Stopped as stopped:
            return _answer_with(stopped, named)

    async def create_stream(
        self, messages: Sequence[LLMMessage], **named: Any
    ) -> AsyncGenerator[str | CreateResult, None]:
        def invoke(call: ModelCall) -> AsyncGenerator[str | CreateResult, None]:
            sent, arguments = self._request(call, messages, named)
            return self.inner.create_stream(sent, **arguments)

        prompt = self._prompt(messages, named)
        stream = self._meter.stream(prompt, invoke, _reply_of, lambda it: isinstance(it, CreateResult), False)
        try:
            async with aclosing(stream):
                async for item in stream:
                    yield item
        except Stopped as stopped:
            yield _answer_with(stopped, named)

    async def close(self) -> None:
        await self.inner.close()

    def actual_usage(self) -> RequestUsage:
        return self.inner.actual_usage()

    def total_usage(self) -> RequestUsage:
        return self.inner.total_usage()

    def count_tokens(self, messages: Sequence[LLMMessage], **named: Any) -> int:
        return self.inner.count_tokens(messages, **named)

    def remaining_tokens(self, messages: Sequence[LLMMessage], **named: Any) -> int:
        return self.inner.remaining_tokens(messages, **named)

    @property
    def capabilities(self) -> Any:
        return self.inner.capabilities

    @property
    def model_info(self) -> ModelInfo:
        return self.inner.model_info

    def dump_component(self) -> ComponentModel:
        raise TypeError("a guarded client cannot be saved, as it would be loaded unguarded; save the client inside it")
