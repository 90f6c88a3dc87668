"""OpenAI's Agents SDK: `Runner.run(agent, prompt, run_config=guard(RunConfig(), task))`.

A run's config reaches its hand-offs and the agents that it uses as tools, and leaves the agents themselves unchanged.
"""

import inspect
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

from outrider._providers import responses
from outrider._providers.estimate import estimate
from outrider._providers.exchange import Prompt, Reply
from outrider._providers.usage import usage_in
from outrider.adapters._shared.board import tools_of
from outrider.adapters._shared.extras import needs
from outrider.adapters._shared.meter import Meter, ModelCall
from outrider.adapters._shared.options import Options
from outrider.adapters._shared.reporter import AnyAgent, AnyTask
from outrider.adapters._shared.stop import Stopped

with needs("openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        Model,
        ModelProvider,
        ModelResponse,
        ModelSettings,
        RunConfig,
        Usage,
        function_tool,
    )
    from agents.items import TResponseStreamEvent
    from agents.models.fake_id import FAKE_RESPONSES_ID
    from agents.run import CallModelData, ModelInputData
    from agents.run_internal.turn_preparation import get_model, get_model_settings
    from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputMessage, ResponseOutputText

__all__ = ["board_tools", "guard"]

# Naming a model in the config sends every agent to our provider, even one that was given a model object.
_ANY_MODEL = "outrider/metered"
_CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_PARAMETERS = inspect.signature(Model.get_response)

# A model is not told whose call it serves, but the input filter, which runs just before, is.
_speaker: ContextVar[Agent[Any]] = ContextVar("outrider_speaker")


def guard(config: RunConfig, task: AnyTask | AnyAgent, **options: Unpack[Options]) -> RunConfig:
    """A copy of the config whose runs spend from the task, each agent under its own name."""
    if not isinstance(config, RunConfig):
        raise TypeError(f"expected a RunConfig, as in run_config=guard(RunConfig(), task), not {type(config).__name__}")
    own = config.model_provider.config if isinstance(config.model_provider, _Provider) else config
    provider = _Provider(own, Meter.of_team(task, options))
    return replace(config, model=_ANY_MODEL, model_provider=provider, call_model_input_filter=provider.note_speaker)


def board_tools(agent: AnyAgent, *, locks: bool = False) -> list[FunctionTool]:
    """The task's board, for an agent's `tools=`."""
    return [function_tool(tool.acall) for tool in tools_of(agent, locks)]


class _Provider(ModelProvider):
    def __init__(self, config: RunConfig, meter: Meter) -> None:
        self.config, self.meter = config, meter

    async def note_speaker(self, data: CallModelData[Any]) -> ModelInputData:
        own = self.config.call_model_input_filter
        filtered = own(data) if own else data.model_data
        filtered = await filtered if inspect.isawaitable(filtered) else filtered
        _speaker.set(data.agent)
        return filtered

    def get_model(self, model_name: str | None) -> Model:
        return _MeteredModel(self) if model_name == _ANY_MODEL else self.config.model_provider.get_model(model_name)

    async def aclose(self) -> None:
        await self.config.model_provider.aclose()


class _MeteredModel(Model):
    """Serves one turn. A streamed run asks for it before the filter has run, so it finds the real model late."""

    def __init__(self, provider: _Provider) -> None:
        self._provider = provider
        self._lacks_defaults = False
        self._unprepared: dict[str, Any] | None = None

    @cached_property
    def _agent(self) -> Agent[Any]:
        if not (agent := _speaker.get(None)):
            raise RuntimeError("call_model_input_filter was replaced; set it on the config before guarding that")
        return agent

    @cached_property
    def _inner(self) -> Model:
        return get_model(self._agent, self._provider.config)

    def get_default_model_settings(self) -> ModelSettings:
        self._lacks_defaults = True
        return ModelSettings()

    def _get_request_settings(self, settings: ModelSettings, **named: Any) -> ModelSettings:
        self._unprepared = named
        return settings

    def _supports_default_prompt_cache_key(self) -> bool:
        return bool(getattr(self._inner, "_supports_default_prompt_cache_key", bool)())

    def get_retry_advice(self, request: Any) -> Any:
        return self._inner.get_retry_advice(request)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        if "_inner" in vars(self):
            await self._inner._cleanup_on_run_end(owner)

    def _request(self, arguments: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, with the settings that the real model would have been given."""
        request = _PARAMETERS.bind(self, *arguments, **named).arguments
        del request["self"]
        settings = request["model_settings"]
        if self._lacks_defaults:
            known = {"prompt": request["prompt"], "has_tools": bool(request["tools"] or request["handoffs"])}
            own = get_model_settings(self._agent, self._provider.config, self._inner, **known)
            settings = replace(own.resolve(settings), tool_choice=settings.tool_choice)
        elif self._unprepared:
            settings = self._inner._get_request_settings(settings, **self._unprepared)
        return {**request, "model_settings": settings}

    def _prompt(self, request: dict[str, Any]) -> Prompt:
        schema = request["output_schema"]
        rest = (
            request["system_instructions"],
            [
                (it.name, it.description, it.params_json_schema)
                for it in request["tools"]
                if isinstance(it, FunctionTool)
            ],
            [(it.tool_name, it.tool_description, it.input_json_schema) for it in request["handoffs"]],
            schema.json_schema() if _is_structured(request) else None,
        )
        model, items = str(getattr(self._inner, "model", "")), responses.items_of(request["input"])
        settings, continues = request["model_settings"], request["previous_response_id"] or request["conversation_id"]
        prompt = responses.prompt_of(
            model, items, next(iter(_extra_caps(settings).values()), settings.max_tokens), continues
        )
        prompt.tokens = estimate(items, rest)
        return prompt

    async def get_response(self, *arguments: Any, **named: Any) -> ModelResponse:
        request, meter = self._request(arguments, named), self._provider.meter.named(self._agent.name)

        async def invoke(call: ModelCall) -> ModelResponse:
            return await self._inner.get_response(**_changed(request, call, streams=False))

        try:
            return await meter.call(self._prompt(request), invoke, lambda it: _reply_of(it, request), False)
        except Stopped as stopped:
            return ModelResponse([_answer_with(stopped, request)], Usage(), None)

    async def stream_response(self, *arguments: Any, **named: Any) -> AsyncIterator[TResponseStreamEvent]:
        request, meter = self._request(arguments, named), self._provider.meter.named(self._agent.name)

        def invoke(call: ModelCall) -> AsyncIterator[TResponseStreamEvent]:
            return self._inner.stream_response(**_changed(request, call, streams=True))

        def read(events: list[Any]) -> Reply:
            if events and events[-1].type in responses.LAST_EVENTS:
                return _reply_of(events[-1].response, request)
            return Reply(text="".join(event.delta for event in events if event.type == "response.output_text.delta"))

        events = meter.stream(self._prompt(request), invoke, read, lambda it: it.type in responses.LAST_EVENTS, False)
        try:
            async with aclosing(events):
                async for event in events:
                    yield event
        except Stopped as stopped:
            response = Response(
                id=FAKE_RESPONSES_ID,
                created_at=time.time(),
                model=_ANY_MODEL,
                object="response",
                output=[_answer_with(stopped, request)],
                parallel_tool_calls=False,
                tool_choice="none",
                tools=[],
            )
            yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)


def _is_structured(request: dict[str, Any]) -> bool:
    return bool(request["output_schema"]) and not request["output_schema"].is_plain_text()


def _extra_caps(settings: ModelSettings) -> dict[str, int]:
    return {name: cap for name, cap in (settings.extra_args or {}).items() if name in _CAP_FIELDS and cap}


def _changed(request: dict[str, Any], call: ModelCall, streams: bool) -> dict[str, Any]:
    settings = request["model_settings"]
    if call.cap and (extra := _extra_caps(settings)):
        settings = replace(settings, extra_args={**settings.extra_args, **dict.fromkeys(extra, call.cap)})
    elif call.cap:
        settings = replace(settings, max_tokens=call.cap)
    if streams and call.asks_for_usage and settings.include_usage is None:
        settings = replace(settings, include_usage=True)
    stored = bool(request["previous_response_id"] or request["conversation_id"]) and not request["prompt"]
    instructions, items = responses.advised(request["system_instructions"], request["input"], call.advice, stored)
    return {**request, "system_instructions": instructions, "input": items, "model_settings": settings}


def _reply_of(response: ModelResponse | Response, request: dict[str, Any]) -> Reply:
    output = [item.model_dump(warnings=False) for item in response.output]
    targets = {handoff.tool_name: handoff.agent_name for handoff in request["handoffs"]}
    calls, usage = responses.calls_in(output), response.usage
    reply = Reply(text=responses.text_in(output), calls=[call for call in calls if call.name not in targets])
    if usage:
        reply.usage = usage_in({**vars(usage), "input_tokens_details": dict(usage.input_tokens_details or ())})
    if handoff := next((call for call in calls if call.name in targets), None):
        reply.hands_to = targets[handoff.name]
        reply.text += "" if handoff.arguments in (None, "{}") else f" {handoff.arguments}"
    return reply


def _answer_with(stopped: Stopped, request: dict[str, Any]) -> ResponseOutputMessage:
    if _is_structured(request):  # no text would fit the agent's output type
        raise stopped
    text = ResponseOutputText(type="output_text", text=stopped.text, annotations=[])
    return ResponseOutputMessage(
        id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[text]
    )
