"""CrewAI: `guard(crew, task).kickoff()`.

It guards the crew's models. CrewAI's hooks are global, see no usage, and are not told when a call fails.
"""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, Unpack

from outrider import _coroutines
from outrider._providers.estimate import estimate
from outrider._providers.exchange import Prompt, Reply, ToolCall, ToolResult, text_of
from outrider._providers.models import rejects_max_tokens
from outrider._providers.usage import Usage, usage_in
from outrider.adapters._shared.board import tools_of
from outrider.adapters._shared.extras import needs
from outrider.adapters._shared.meter import Meter, ModelCall, is_metered
from outrider.adapters._shared.options import Options
from outrider.adapters._shared.reporter import AnyAgent, AnyTask
from outrider.adapters._shared.stop import Stopped
from outrider.adapters._shared.subclass import overriding, unguarded_class
from outrider.adapters._shared.wire import current_call

with needs("crewai"):
    from crewai import BaseLLM, Crew
    from crewai.agents.agent_builder.base_agent import BaseAgent
    from crewai.agents.parser import AgentAction, OutputParserError, parse
    from crewai.tools import BaseTool, tool
    from crewai.utilities.agent_utils import extract_tool_call_info
    from crewai.utilities.i18n import I18N_DEFAULT
    from crewai.utilities.llm_utils import create_llm
    from crewai.utilities.planning_handler import CrewPlanner

__all__ = ["board_tools", "guard"]

_Guarded = TypeVar("_Guarded", bound=Crew | BaseAgent | BaseLLM)

_MODEL_FIELDS = ("llm", "function_calling_llm", "manager_llm", "planning_llm", "chat_llm")
_CAP_FIELDS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_PARAMETERS = inspect.signature(BaseLLM.call)
# A model without function calling names its tool in text, and the result is added to that text.
_TEXT_CALL, _OBSERVATION = "action", "\nObservation:"
# CrewAI's own remarks in such results, which would pass for new answers.
_NOT_RUN_AGAIN = I18N_DEFAULT.errors("task_repeated_usage").strip()
_TOOLS_REMINDER = I18N_DEFAULT.slice("tools").partition("{")[0].strip()

# A model's own totals mix the calls of all who share it.
_usage: ContextVar[list[Usage] | None] = ContextVar("outrider_usage", default=None)


def guard(crew: _Guarded, task: AnyTask | AnyAgent, **options: Unpack[Options]) -> _Guarded:
    """Makes a crew or an agent spend from the task, each agent under its role. Of an LLM, it gives a guarded copy."""
    meter = Meter.of_team(task, options)
    if isinstance(crew, BaseLLM):
        guarded: _Guarded = _metered(crew, meter)
        return guarded
    if not isinstance(crew, Crew | BaseAgent):
        raise TypeError(f"expected a Crew, an Agent or an LLM, not {type(crew).__name__}")
    _meter_models(crew, meter)
    return crew


def board_tools(agent: AnyAgent, *, locks: bool = False) -> list[BaseTool]:
    """The task's board, for an agent's `tools=`."""
    tools: list[BaseTool] = [tool(each.call) for each in tools_of(agent, locks)]
    for each in tools:
        each.cache_function = _never
    return tools


def _never(*_: Any) -> bool:
    """A cached read would hide another agent's write."""
    return False


def _meter_models(crew: Crew | BaseAgent, meter: Meter) -> None:
    if isinstance(crew, Crew) and crew.planning:  # its default model would be made later, unguarded
        crew.planning_llm = CrewPlanner([], crew.planning_llm).planning_agent_llm
    for owner in {id(owner): owner for owner in _owners(crew)}.values():
        own = meter.named(owner.role) if isinstance(owner, BaseAgent) else meter
        for field in _MODEL_FIELDS:
            if model := vars(owner).get(field):  # reading a deprecated one by name would warn
                setattr(owner, field, _metered(create_llm(model), own))


def _owners(crew: Crew | BaseAgent) -> Iterator[Crew | BaseAgent]:
    yield crew
    if isinstance(crew, Crew):
        yield from filter(None, [*crew.agents, crew.manager_agent, *(task.agent for task in crew.tasks)])


def _metered(model: Any, meter: Meter) -> Any:
    base = unguarded_class(model)

    async def metered_call(self: Any, blocks: bool, arguments: Any, named: Any) -> Any:
        send: Callable[..., Any] = _coroutines.awaitable(base.call) if blocks else base.acall
        if is_metered():
            return await send(self, *arguments, **named)
        request = _PARAMETERS.bind(self, *arguments, **named).arguments
        del request["self"]
        given = request.pop("messages")
        usage: list[Usage] = []
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else given

        async def invoke(call: ModelCall) -> Any:
            token = _usage.set(usage)
            try:
                sent = [*messages, {"role": "user", "content": call.advice}] if call.advice else given
                return await send(self, sent, **request)
            except Exception:
                if usage:  # an answer came, and was found wanting
                    await call.fail(_reply_of("", usage))
                raise
            finally:
                _usage.reset(token)

        own = meter.named(agent.role) if (agent := request.get("from_agent")) else meter
        try:
            return await own.call(_prompt(self, messages, request), invoke, lambda it: _reply_of(it, usage), blocks)
        except Stopped as stopped:
            if request.get("response_model"):  # no text would fit the caller's schema
                raise
            # An agent that calls tools in text ends only at these words.
            in_text = agent and any("Final Answer:" in text_of(message.get("content")) for message in messages[:2])
            return f"Final Answer: {stopped.text}" if in_text and not request.get("tools") else stopped.text

    def call(self: Any, *arguments: Any, **named: Any) -> Any:
        return _coroutines.run(metered_call(self, True, arguments, named))

    async def acall(self: Any, *arguments: Any, **named: Any) -> Any:
        return await metered_call(self, False, arguments, named)

    def track(self: Any, usage_data: dict[str, Any]) -> None:
        base._track_token_usage_internal(self, usage_data)
        if (usage := _usage.get()) is not None and (used := usage_in(usage_data)):
            usage.append(used)

    def azure_request(self: Any, *arguments: Any, **named: Any) -> Any:
        """Azure's chat API is sent only `max_tokens`, which its reasoning models reject."""
        request = base._prepare_completion_params(self, *arguments, **named)
        if (call := current_call.get()) and call.cap and rejects_max_tokens(self.model):
            request.pop("max_tokens", None)
            request["model_extras"] = {**request.get("model_extras", {}), "max_completion_tokens": call.cap}
        return request

    def copied(self: Any, *memo: Any) -> Any:
        """The LiteLLM model copies itself by name, which would drop the guard."""
        twin = base.__deepcopy__(self, *memo) if memo else base.__copy__(self)
        object.__setattr__(twin, "__class__", type(self))
        return twin

    for method in (call, acall):
        vars(method)["_crewai_rate_limit_wrapped"] = True  # the model's own methods retry already
    methods: dict[str, Any] = {"call": call, "acall": acall, "__copy__": copied, "__deepcopy__": copied}
    if _is_azure(model):
        methods["_prepare_completion_params"] = azure_request
    guarded = overriding(copy.copy(model), _track_token_usage_internal=track, **methods)
    _follow_caps(type(guarded), _cap_field(model))
    return guarded


def _is_azure(model: BaseLLM) -> bool:
    return any(kind.__name__ == "AzureCompletion" for kind in type(model).__mro__)


def _cap_field(model: BaseLLM) -> str:
    """The one that the model sends: the one that is set, or else its most particular."""
    fields = ["max_tokens"] if _is_azure(model) else [name for name in _CAP_FIELDS if name in type(model).model_fields]
    return next((name for name in fields if vars(model).get(name)), fields[0])


def _follow_caps(model_class: Any, field: str) -> None:
    """Makes the model's field read as the current call's cap. Calls take no cap, and a copy would lose state."""

    def read(self: Any) -> Any:
        call = current_call.get()
        return call.cap if call and call.cap and not call.ended else vars(self)[field]

    setattr(model_class, field, property(read, lambda self, cap: vars(self).update({field: cap})))


def _result_in(message: Any) -> ToolResult | None:
    content = message.get("content")
    if message.get("role") == "tool":
        return ToolResult(message.get("tool_call_id", ""), content)
    if message.get("role") == "assistant" and isinstance(content, str) and _OBSERVATION in content:
        return ToolResult(_TEXT_CALL, content.partition(_OBSERVATION)[2].partition(_TOOLS_REMINDER)[0].strip())
    return None


def _prompt(model: BaseLLM, messages: list[Any], request: dict[str, Any]) -> Prompt:
    last, schema = messages[-1] if messages else {}, request.get("response_model")
    cap = vars(model).get(_cap_field(model))
    results = filter(None, map(_result_in, reversed(messages)))
    return Prompt(
        model.model,
        estimate(messages, request.get("tools"), schema and schema.model_json_schema()),
        int(cap) if cap else None,
        # Where CrewAI refused to run a call again, the call's earlier result is reported instead.
        (it for it in results if not text_of(it.content).startswith(_NOT_RUN_AGAIN)),
        # CrewAI follows results with a prompt of its own, which is no news.
        news=None if any(map(_result_in, messages[-2:])) else last.get("content"),
        takes_advice=not last.get("tool_calls"),
    )


def _reply_of(answer: Any, usage: list[Usage]) -> Reply:
    reply = Reply(usage[-1] if usage else None, parts=usage[:-1])
    if isinstance(answer, list):
        reply.calls = [ToolCall(*call) for call in map(extract_tool_call_info, answer) if call]
    elif action := _action_in(text := str(answer or "")):
        reply.calls = [ToolCall(_TEXT_CALL, action.tool, action.tool_input)]
    else:
        reply.text = text
    return reply


def _action_in(text: str) -> AgentAction | None:
    try:
        step = parse(text) if "Action Input" in text else None
    except OutputParserError:
        return None
    return step if isinstance(step, AgentAction) else None
