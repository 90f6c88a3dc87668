"""A request's counts of tokens, checked."""

from typing import NoReturn

from msgspec import Struct

from outrider.v1 import budgets_pb2 as pb
from outrider_core.rules.shared import Call, Invalid, inputs
from outrider_core.state import counters
from outrider_core.state.world import Task


class Usage(Struct, frozen=True, gc=False):
    tokens: int
    input: int = 0
    output: int = 0
    cached: int = 0
    model: str = ""
    billing: pb.Billing | None = None

    def resized(self, given: int, written: int) -> "Usage":
        tokens = self.tokens - self.input - self.output + given + written
        return Usage(tokens, given, written, self.cached, self.model, self.billing)


def read_usage(
    call: Call, request: pb.ReserveRequest | pb.SettleRequest | pb.ChargeRequest | pb.Part, model: str = ""
) -> Usage:
    """`model` stands in if the request names none."""
    read, written, cached = request.input_tokens, request.output_tokens, request.cached_tokens
    known = read + written
    tokens = request.tokens if type(request) is not pb.Part and request.HasField("tokens") else known
    if not (0 <= cached <= read and written >= 0 and known <= tokens <= inputs.MAX_SPEND):
        _refuse_counts(read, written, cached, tokens)
    billing = _checked(call, request.billing, read - cached, written) if request.HasField("billing") else None
    named = request.model
    return Usage(tokens, read, written, cached, inputs.name(call, "model", named) if named else model, billing)


def _refuse_counts(read: int, written: int, cached: int, tokens: int) -> NoReturn:
    known = inputs.amount("input_tokens", read) + inputs.amount("output_tokens", written)
    if inputs.amount("cached_tokens", cached) > read:
        raise Invalid(f"cached_tokens ({cached:,}) are part of input_tokens ({read:,}), so cannot be more")
    raise Invalid(
        f"tokens ({inputs.amount('tokens', tokens):,}) is less than input_tokens plus output_tokens ({known:,})"
    )


def _checked(call: Call, billing: pb.Billing, uncached: int, written: int) -> pb.Billing:
    for field, value in billing.ListFields():
        if isinstance(value, str):
            inputs.optional_name(call, f"billing.{field.name}", value)
        else:
            inputs.amount(f"billing.{field.name}", value)
    if billing.cache_write_1h_tokens > billing.cache_write_tokens:
        raise Invalid("billing.cache_write_1h_tokens are part of cache_write_tokens, so cannot be more")
    if billing.cache_write_tokens + billing.audio_input_tokens > uncached or billing.audio_output_tokens > written:
        raise Invalid(
            "the tokens in billing are part of the uncached input_tokens and the output_tokens, so cannot be more"
        )
    return billing


def counted_tokens(call: Call, task: Task, usage: Usage) -> int:
    """Cached tokens are left out only if the task's profile says so, and that of every ancestor with a limit."""
    if not usage.cached:
        return usage.tokens
    deciding = (it for it in task.lineage() if it is task or it.record.limits[counters.TOKENS] is not None)
    return usage.tokens if any(call.profile(it).count_cached_tokens for it in deciding) else usage.tokens - usage.cached
