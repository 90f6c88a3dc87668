from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from outrider import _coroutines
from outrider._providers.exchange import Reply, ToolCall
from outrider.adapters._shared.memory import Recent
from outrider.adapters._shared.meter import Meter, ModelCall
from outrider.adapters._shared.options import Options
from outrider.adapters._shared.reporter import AnyAgent
from outrider.adapters._shared.stop import Stopped
from outrider.adapters.langchain._callbacks import MeteringHandler
from outrider.adapters.langchain._messages import advised, capped, prompt_of, reply_of, settings_of

# A graph can be interrupted only if its config has this.
_CHECKPOINTER = "__pregel_checkpointer"

_ModelOutcome = ModelResponse[Any] | ExtendedModelResponse[Any]
_ToolOutcome = ToolMessage | Command[Any]


class OutriderMiddleware(AgentMiddleware[Any, Any, Any]):
    """Meters an agent, and the models that its tools call. A stopped run's last message gives the reason.

    Put it last in `middleware`, so that it sees each call as the model gets it.
    """

    def __init__(self, agent: AnyAgent, **options: Unpack[Options]) -> None:
        self._meter = Meter.of_agent(agent, options)
        self._nested = MeteringHandler(self._meter, lambda stopped: stopped)
        self._schemas: Recent[tuple[str, str], dict[str, Any]] = Recent()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> _ModelOutcome:
        return _coroutines.run(self._call_model(request, _coroutines.awaitable(handler), True))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> _ModelOutcome:
        return await self._call_model(request, handler, False)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolOutcome]
    ) -> _ToolOutcome:
        return _coroutines.run(self._call_tool(request, _coroutines.awaitable(handler), True))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolOutcome]]
    ) -> _ToolOutcome:
        return await self._call_tool(request, handler, False)

    async def _call_tool(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolOutcome]], blocks: bool
    ) -> _ToolOutcome:
        call = request.tool_call
        try:
            await self._meter.before_tool(ToolCall(call["id"] or "", call["name"], call["args"]), blocks)
            with self._nested.watching():
                return await handler(request)
        except GraphInterrupt:
            await self._meter.await_person(blocks)
            raise
        except Stopped as stopped:
            return ToolMessage(stopped.text, name=call["name"], tool_call_id=call["id"], status="error")

    async def _call_model(
        self, request: ModelRequest[Any], handler: Callable[..., Awaitable[ModelResponse[Any]]], blocks: bool
    ) -> _ModelOutcome:
        def invoke(call: ModelCall) -> Awaitable[ModelResponse[Any]]:
            return handler(
                request.override(model=capped(request.model, call), messages=advised(request.messages, call))
            )

        messages = [request.system_message, *request.messages] if request.system_message else request.messages
        schema = getattr(request.response_format, "schema", None)
        given = {
            "tools": list(map(self._schema_of, request.tools)),
            "response_format": schema,
            **request.model_settings,
        }
        try:
            response = await self._meter.call(
                prompt_of(messages, settings_of(request.model, given)), invoke, _read, blocks
            )
        except Stopped as stopped:
            answer = AIMessage(stopped.text, response_metadata={"outrider_stop": stopped.reason})
            return ExtendedModelResponse(ModelResponse([answer]), Command(update={"jump_to": "end"}))
        # Other middleware may now ask a person to approve the calls, out of our sight. A tool's start ends the wait.
        if _read(response).calls and ensure_config().get("configurable", {}).get(_CHECKPOINTER):
            await self._meter.await_person(blocks)
        return response

    def _schema_of(self, tool: BaseTool | dict[str, Any]) -> dict[str, Any]:
        if isinstance(tool, dict):
            return tool
        if not (schema := self._schemas.get(key := (tool.name, tool.description))):
            self._schemas[key] = schema = convert_to_openai_tool(tool)
        return schema


def _read(response: ModelResponse[Any]) -> Reply:
    reply = reply_of(response.result[0] if response.result else None)
    if response.structured_response is not None:  # a call that is answered already is the agent's own answer
        answered = {message.tool_call_id for message in response.result if isinstance(message, ToolMessage)}
        reply.calls = [call for call in reply.calls if call.id not in answered]
    return reply
