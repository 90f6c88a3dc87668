"""One request to a provider, and the hold that covers it. A model call that is retried makes several."""

import time
from typing import Any

from outrider._providers.estimate import estimate
from outrider._providers.exchange import Exchange, Prompt, Reply
from outrider._providers.models import longest_output
from outrider._providers.usage import FREE, Usage
from outrider._transport.methods import Fields
from outrider.adapters._shared.reporter import Reporter
from outrider.adapters._shared.sidecar import Hold, reason_of
from outrider.errors import OutriderError

# A long wait is made of short ones, since a sidecar that has gone is noticed only when one ends.
_WAIT_SLICE_SECONDS = 1.0


class Attempt:
    def __init__(self, meter: Reporter, prompt: Prompt) -> None:
        self.prompt, self.hold = prompt, Hold(meter.memory, meter.caller)
        self.cap: int | None = None  # ours, for each choice
        self.only_watches = meter.settings.shadow
        self.exchange: Exchange | None = None  # set while its request may be billed
        self._meter = meter
        self._imposed = None if prompt.cap or prompt.least_cap is None else meter.settings.max_output_tokens
        longest = longest_output(prompt.model) if prompt.longest_output is None else prompt.longest_output
        self.longest = prompt.cap or self._imposed or longest
        self._input = prompt.tokens

    async def reserve(self, reports: list[Fields], blocks: bool) -> None:
        """`reports` go first, in the same round trip. Raises `Stopped`."""
        meter, amounts = self._meter, self._amounts()
        link, deadline = meter.sidecar.links[blocks], time.monotonic() + meter.settings.wait
        reserved, outcomes = await link.reserve(self.hold, amounts, reports, 0)
        await meter.heed(reports, outcomes, blocks)
        while await meter.waits_out(reason_of(reserved), deadline):
            wait = min(max(deadline - time.monotonic(), 0.001), _WAIT_SLICE_SECONDS)
            reserved, _ = await link.reserve(self.hold, amounts, (), wait)
        if isinstance(reserved, OutriderError):
            meter.stop_unless_allowed(reserved)
            self.cap = None if self.only_watches else self._imposed
            return
        meter.sidecar.renew(self.hold)
        self.only_watches |= reserved.shadow
        self.cap = None if self.only_watches else reserved.output_cap // self.prompt.choices or None
        self._input += reserved.context_tokens

    def _amounts(self) -> Fields:
        prompt = self.prompt
        written, for_long = (prompt.tokens if prompt.caches in lives else 0 for lives in (("5m", "1h"), ("1h",)))
        usage = Usage(prompt.tokens, self.longest * prompt.choices, 0, written, for_long, tier=prompt.tier)
        fit = {
            "least_output_tokens": (prompt.least_cap or self.longest) * prompt.choices,
            "uncapped": not (prompt.cap or self._imposed),
            "imposed": bool(self._imposed),
            "shadow": self.only_watches,
        }
        amounts = {**usage.fields(prompt.model, prompt.host), "fit": fit, "continues": str(prompt.continues)}
        return {"tokens": usage.input_tokens + usage.output_tokens, "suspends": self._meter.suspends, **amounts}

    def covers(self, sent: Prompt) -> bool:
        """Whether the hold, made for the call as its framework showed it, suits the request that is really sent."""
        held, most = self.prompt, self.cap or self.longest
        if (sent.choices, sent.continues, sent.tier) != (held.choices, held.continues, held.tier) or not held.model:
            return False
        if sent.cap and sent.cap <= most:
            return bool(held.cap) or not self.only_watches  # a prediction of a cut must know the real cap
        return sent.least_cap is not None and sent.least_cap <= most if self.cap else not sent.cap and not held.cap

    def charge_for(self, reply: Reply) -> Fields:
        """The provider's own counts, with an estimate in place of any that it did not give."""
        usage = given = reply.usage or Usage(0, 0, tier=self.prompt.tier)
        if reply.usage is not FREE:
            most = (self.cap or self.longest) * self.prompt.choices
            is_counted = usage.output_tokens and not reply.is_partial
            seen = 0 if is_counted else _output_seen(reply)
            if self.exchange and self.exchange.is_unreadable and not is_counted:
                seen = most
            usage = usage._replace(
                input_tokens=usage.input_tokens or self._input, output_tokens=max(usage.output_tokens, min(seen, most))
            )
        model, host = reply.model or self.prompt.model or "unnamed", self.prompt.host
        return {
            **usage.fields(model, host),
            "tokens": usage.input_tokens + usage.output_tokens,
            "parts": [part.fields(model, host) for part in reply.parts],
            "estimated": usage != given or reply.is_partial,
            "context": str(reply.context),
        }


def _output_seen(reply: Reply) -> int:
    seen: list[Any] = [reply.text, [call[1:] for call in reply.calls], *reply.unshown]
    return estimate(*filter(None, seen))
