"""Between the contract's messages and the client's models."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypedDict, TypeVar, cast

from outrider import errors, models
from outrider.v1 import common_pb2, gateway_pb2, tasks_pb2

Model = TypeVar("Model")

# JSONEncoder.encode builds this afresh on every call, which takes as long as encoding a small value.
_encode = cast(Any, json.encoder).c_make_encoder(
    None, json.JSONEncoder().default, json.encoder.encode_basestring, None, ":", ",", False, False, False
)

_BINARY = (bytes, bytearray, memoryview)

BUDGET_REASONS = (
    "token_limit",
    "turn_limit",
    "tool_call_limit",
    "cost_limit",
    "time_limit",
    "space_budget",
    "label_budget",
    "held",
    "depth_limit",
    "descendant_limit",
)
_ERRORS: dict[str, type[errors.Refused]] = {
    "conflict": errors.Conflict,
    "locked": errors.Locked,
    "lock_lost": errors.Locked,
    "deadlock": errors.Deadlock,
    **dict.fromkeys(BUDGET_REASONS, errors.BudgetExceeded),
}
_LIMIT_OPTIONS = {
    "max_tokens": "tokens",
    "max_turns": "turns",
    "max_tool_calls": "tool_calls",
    "max_cost_micros": "cost_micros",
    "max_time": "time",
}


class TaskOptions(TypedDict, total=False):
    """How a task or a child task is opened. `inputs` are the first entries of its board."""

    profile: str
    max_tokens: int
    max_turns: int
    max_tool_calls: int
    max_cost_micros: int
    max_time: float
    max_depth: int
    max_descendants: int
    labels: Mapping[str, str]
    inputs: Mapping[str, Any]
    shadow: bool


class Additions(TypedDict, total=False):
    """What to add to a task's limits, or to set them to."""

    tokens: int
    turns: int
    tool_calls: int
    cost_micros: int
    time: float


class Billing(TypedDict, total=False):
    """What else decides a call's price. Its tokens are part of the input or the output."""

    cache_write_tokens: int
    cache_write_1h_tokens: int
    audio_input_tokens: int
    audio_output_tokens: int
    web_searches: int
    tier: str
    host: str
    model_version: str


def to_json(value: object) -> str:
    try:
        return "".join(_encode(value, 0))
    except (TypeError, ValueError, RecursionError) as error:
        raise errors.InvalidCall(f"the value cannot be written as JSON: {error}") from None


def value_fields(value: object) -> dict[str, Any]:
    return {"data": bytes(value)} if isinstance(value, _BINARY) else {"json": to_json(value)}


def positive(name: str, seconds: float) -> float:
    """On the wire 0 means "the default", which is not what a caller who computed it wants."""
    if not (isinstance(seconds, (int, float)) and seconds > 0):
        raise errors.InvalidCall(f"{name} must be a number of seconds above 0, not {seconds!r}")
    return seconds


def some_labels(labels: Mapping[str, str]) -> Mapping[str, str]:
    """A choice by no labels at all must not stand for everything."""
    if not labels:
        raise errors.InvalidCall("give at least one label")
    return labels


def usage_fields(
    caller: dict[str, Any],
    tokens: int | None,
    input_tokens: int,
    output_tokens: int,
    cached_tokens: int,
    model: str,
    billing: Billing | None,
) -> dict[str, Any]:
    usage = {"tokens": tokens, **caller}
    if input_tokens or output_tokens or cached_tokens or model:
        usage.update(input_tokens=input_tokens, output_tokens=output_tokens, cached_tokens=cached_tokens, model=model)
    if billing:
        usage["billing"] = billing
    return usage


def task_fields(name: str, options: TaskOptions) -> dict[str, Any]:
    if unknown := sorted(options.keys() - TaskOptions.__annotations__.keys()):
        raise TypeError(f"unknown option {unknown[0]!r}; a task takes {', '.join(TaskOptions.__annotations__)}")
    given: dict[str, Any] = dict(options)
    limits = {field: given.pop(option, None) for option, field in _LIMIT_OPTIONS.items()}
    inputs = {key: to_json(value) for key, value in (given.pop("inputs", None) or {}).items()}
    return {"name": name, "limits": limits, "inputs_json": inputs, **given}


def enum_name(enum: Any, number: int, prefix: str) -> str:
    """A value from a newer sidecar has no name here."""
    return str(enum.Name(number)).removeprefix(prefix).lower() if number in enum.values() else "unknown"


def plain(model: type[Model], message: Any, **converted: Any) -> Model:
    """A model whose fields have the message's names."""
    names = (field.name for field in fields(cast(Any, model)))
    return model(**{name: converted[name] if name in converted else getattr(message, name) for name in names})


def entry(message: common_pb2.Entry) -> models.Entry:
    kind = message.WhichOneof("value")
    value = json.loads(message.json) if kind == "json" else message.data if kind else None
    written = (message.version, message.writer, message.written_at)
    return models.Entry(message.key, value, *written, message.expires_in or None, not kind, message.writer_task)


def lease(message: common_pb2.Lease) -> models.Lease:
    return plain(models.Lease, message, waiters=tuple(message.waiters), waiter_tasks=tuple(message.waiter_tasks))


def amounts(message: common_pb2.Amounts) -> models.Amounts:
    return models.Amounts(**{field.name: amount for field, amount in message.ListFields()})


def refusal(message: common_pb2.Refusal) -> models.Refusal:
    seen = message.evidence
    excerpts = tuple(plain(models.Excerpt, quote) for quote in seen.excerpts)
    return models.Refusal(
        reason=enum_name(common_pb2.Reason, message.reason, "REASON_"),
        message=message.message,
        key=message.key,
        current=entry(message.current) if message.HasField("current") else None,
        lock=lease(message.lock) if message.HasField("lock") else None,
        limit=plain(models.Limit, message.limit) if message.HasField("limit") else None,
        cycle=tuple(plain(models.Wait, wait) for wait in message.cycle),
        evidence=models.Evidence(tuple(seen.agents), excerpts, seen.count, seen.period, seen.similarity),
        retry_after=message.retry_after or None,
    )


def refusals(messages: Iterable[common_pb2.Refusal]) -> tuple[models.Refusal, ...]:
    return tuple(map(refusal, messages)) if messages else ()


def refused(message: common_pb2.Refusal) -> errors.Refused:
    facts = refusal(message)
    return _ERRORS.get(facts.reason, errors.Refused)(facts)


def verdict(response: gateway_pb2.SendResponse) -> models.Verdict:
    allowed = response.allowed
    return models.Verdict(
        allowed,
        response.advice,
        amounts(response.remaining),
        response.tokens,
        tuple(response.message_ids),
        None if allowed else refusal(response.refusal),
        refusals(response.warnings),
        refusals(response.would_refuse),
        response.unknown_recipient,
    )


def status(message: tasks_pb2.TaskStatus) -> models.TaskStatus:
    return plain(
        models.TaskStatus,
        message,
        state=enum_name(tasks_pb2.TaskState, message.state, "TASK_STATE_"),
        labels=dict(sorted(message.labels.items())),
        ended_at=message.ended_at or None,
        stops=tuple(
            plain(models.Stop, stop, reason=enum_name(common_pb2.Reason, stop.reason, "REASON_"))
            for stop in message.stops
        ),
        budgets=tuple(
            plain(models.PeriodBudget, it, **_figures(it, "limits", "spent", "remaining")) for it in message.budgets
        ),
        pauses=tuple(message.pauses),
        delay_ends_in=message.delay_ends_in if message.HasField("delay_ends_in") else None,
        **_figures(message, "limits", "spent", "held", "remaining"),
    )


def _figures(message: Any, *names: str) -> dict[str, models.Amounts]:
    return {name: amounts(getattr(message, name)) for name in names}
