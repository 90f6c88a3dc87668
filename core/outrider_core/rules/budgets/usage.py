"""A request's counts of tokens, checked."""

from typing import NamedTuple

from outrider.v1 import budgets_pb2 as pb
from outrider_core.rules.shared import Call, Invalid, inputs
from outrider_core.state import counters
from outrider_core.state.world import Task


class Usage(NamedTuple):
    tokens: int
    input: int = 0
    output: int = 0
    cached: int = 0
    model: str = ""
    billing: pb.Billing | None = None

    def resized(self, given: int, written: int) -> "Usage":
        return self._replace(
            tokens=self.tokens - self.input - self.output + given + written, input=given, output=written
        )


def read_usage(call: Call, request: pb.ReserveRequest | pb.SettleRequest | pb.ChargeRequest | pb.Part) -> Usage:
    read, written, cached = request.input_tokens, request.output_tokens, request.cached_tokens
    tokens = known = 0
    if read or written or cached:
        tokens = known = inputs.amount("input_tokens", read) + inputs.amount("output_tokens", written)
        if inputs.amount("cached_tokens", cached) > read:
            raise Invalid(f"cached_tokens ({cached:,}) are part of input_tokens ({read:,}), so cannot be more")
    if not isinstance(request, pb.Part) and request.HasField("tokens"):
        tokens = inputs.amount("tokens", request.tokens)
        if tokens < known:
            raise Invalid(f"tokens ({tokens:,}) is less than input_tokens plus output_tokens ({known:,})")
    model = request.model
    billing = _checked(call, request.billing, read - cached, written) if request.HasField("billing") else None
    return Usage(
        inputs.amount("tokens", tokens), read, written, cached, model and inputs.name(call, "model", model), billing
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
