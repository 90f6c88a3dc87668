# Generated from _async/hold.py by `make proto`.
import contextlib
from typing import Any, Self

from outrider import _wire
from outrider._sync.renewal import Renewal
from outrider._transport.blocking import Transport
from outrider._transport.methods import Fields
from outrider.errors import OutriderError, Refused
from outrider.models import Spend


class Hold:
    """Room in a budget, kept for one call.

    Inside a `with` it is renewed. If the block raises it is released, and if the block ends without settling it, it
    is settled at what it held.
    """

    __slots__ = ("_ended", "_fields", "_renewal", "_transport", "_ttl", "id", "tokens", "would_refuse")

    def __init__(self, transport: Transport, caller: Fields, response: Any, ttl: float) -> None:
        self.id: int = response.hold
        self.tokens: int = response.tokens
        self.would_refuse = _wire.refusals(response.would_refuse)
        self._transport = transport
        self._fields = {"hold": self.id, **caller}
        self._ttl = ttl
        self._ended = False

    def settle(
        self,
        tokens: int | None = None,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
        model: str = "",
        billing: _wire.Billing | None = None,
        estimated: bool = False,
    ) -> Spend:
        """Records what was really used, even if that is more than was held, or the hold or its task has ended."""
        fields = _wire.usage_fields(self._fields, tokens, input_tokens, output_tokens, cached_tokens, model, billing)
        if estimated:
            fields["estimated"] = True
        response = self._transport.call("settle", fields)
        self._ended = True
        return Spend(response.tokens, response.cost_micros, response.overrun_tokens)

    def release(self) -> None:
        self._transport.call("release_hold", self._fields)
        self._ended = True

    def renew(self) -> None:
        self._transport.call("renew_hold", self._fields)

    def __enter__(self) -> Self:
        self._renewal = Renewal(self._transport, "renew_hold", self._fields, self._ttl)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._renewal.stop()
        if not self._ended:
            # A sidecar that is down must not hide the block's own error.
            with contextlib.suppress(OutriderError if failure else Refused):
                (self.release() if failure else self.settle())
