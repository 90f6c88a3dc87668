"""Between LangChain's models and messages and the meter."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from outrider._providers.estimate import estimate
from outrider._providers.exchange import Prompt, Reply, ToolCall, ToolResult
from outrider._providers.messages import awaits_server_tool
from outrider._providers.usage import FREE, Usage, usage_in
from outrider.adapters._shared.meter import ModelCall

# Each provider's integration has its own names for these.
_CAPS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
_NAMES = ("model_name", "model", "model_id")


def settings_of(model: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """A model's own settings, overridden by those that are bound to it or given with a call."""
    if hasattr(type(model), "model_fields") and "bound" in type(model).model_fields:
        return settings_of(model.bound, {**model.kwargs, **given})
    own = {**vars(model), **(vars(model).get("model_kwargs") or {})}
    overridden = [name for names in (_CAPS, _NAMES) if not given.keys().isdisjoint(names) for name in names]
    return {**own, **dict.fromkeys(overridden), **given}


def prompt_of(messages: Sequence[BaseMessage], settings: Mapping[str, Any], *rest: Any) -> Prompt:
    last, schema = messages[-1] if messages else None, settings.get("response_format")
    content = [{"role": it.type, "content": it.content, "calls": getattr(it, "tool_calls", None)} for it in messages]
    results = (it for it in reversed(messages) if isinstance(it, ToolMessage))
    last_turn = next((it for it in reversed(messages) if not isinstance(it, SystemMessage)), None)
    answer = next((it.content for it in reversed(messages) if isinstance(it, AIMessage)), None)
    return Prompt(
        next((name for name in map(settings.get, _NAMES) if isinstance(name, str)), ""),
        estimate(content, settings.get("tools"), getattr(schema, "model_json_schema", lambda: schema)(), rest),
        next((cap for cap in map(settings.get, _CAPS) if isinstance(cap, int) and cap > 0), None),
        (ToolResult(it.tool_call_id, it.content, it.status == "error" or None) for it in results),
        news=None if last is None or isinstance(last_turn, ToolMessage) else last.content,
        takes_advice=not (getattr(last, "tool_calls", None) or awaits_server_tool(answer)),
        choices=settings.get("n") or 1,
        continues=settings.get("previous_response_id") or "",
        tier=settings.get("service_tier") or "",
    )


def advised(messages: Sequence[BaseMessage], call: ModelCall) -> list[Any]:
    return [*messages, HumanMessage(call.advice)] if call.advice else list(messages)


def capped(model: Any, call: ModelCall) -> Any:
    fields = getattr(type(model), "model_fields", {})
    if call.cap and "bound" in fields:
        return model.model_copy(update={"bound": capped(model.bound, call)})
    name = next((name for name in _CAPS if name in fields), None)
    return model.model_copy(update={name: call.cap}) if call.cap and name else model


def reply_of(message: BaseMessage | None) -> Reply:
    if not isinstance(message, AIMessage):
        return Reply()
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return Reply(
        _usage_of(message),
        str(message.response_metadata.get("model_name") or ""),
        str(message.text),
        [ToolCall(call["id"] or "", call["name"] or "", call["args"]) for call in calls],
    )


def _usage_of(message: AIMessage) -> Usage | None:
    given: Mapping[str, Any] = message.usage_metadata or {}
    if given.get("total_cost") == 0:  # how LangChain marks a reply from its cache
        return FREE
    details = given.get("input_token_details") or {}

    def count(ending: str) -> int:
        """A service tier's name may come before it."""
        return sum(tokens or 0 for name, tokens in details.items() if name.endswith(ending))

    for_long = count("1h_input_tokens")
    written = count("cache_creation") or count("5m_input_tokens") + for_long
    usage = usage_in(given, message.response_metadata.get("service_tier"))
    return usage and usage._replace(
        cached_tokens=count("cache_read"), cache_write_tokens=written, cache_write_1h_tokens=for_long
    )
