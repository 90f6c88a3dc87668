"""Meters a client of OpenAI's or Anthropic's library. The request is changed here, and `wire` reads the answer."""

import inspect
from collections.abc import Mapping
from typing import Any

from outrider import _coroutines
from outrider._providers.endpoints import endpoint_at
from outrider._providers.exchange import Exchange
from outrider.adapters._shared.meter import Meter, ModelCall, is_metered
from outrider.adapters._shared.subclass import overriding, unguarded_class


def guard_client(client: Any, meter: Meter, method: str) -> Any:
    """A copy in which `method` is metered. Every request passes that, with its options as its last argument."""
    own = getattr(unguarded_class(client), method)
    blocks = not inspect.iscoroutinefunction(own)
    send = _coroutines.awaitable(own) if blocks else own

    async def metered(self: Any, *arguments: Any, **named: Any) -> Any:
        *before, options = arguments
        if is_metered() or not (exchange := _exchange_of(options)):
            return await send(self, *arguments, **named)

        async def invoke(call: ModelCall) -> Any:
            call.ends_with_its_stream = True
            result = await send(self, *before, _changed(options, exchange, call), **named)
            if method == "_attempt_request":
                # Anthropic's library builds later requests from the options that it returns, so our changes are undone.
                _, sent = result
                sent.extra_json = options.extra_json
            if not call.is_streaming:
                await (call.finish(call.reply_on_wire()) if call.is_billed or call.stopped else call.fail())
            return result

        prompt = exchange.prompt()
        prompt.tokens, prompt.host = exchange.tokens(), self.base_url.host
        return await meter.call(prompt, invoke, None, blocks)

    def blocking(*arguments: Any, **named: Any) -> Any:
        return _coroutines.run(metered(*arguments, **named))

    return overriding(client.copy(), **{method: blocking if blocks else metered})


def _exchange_of(options: Any) -> Exchange | None:
    endpoint = endpoint_at(options.url.partition("?")[0])
    if not endpoint or options.method.lower() != "post":
        return None
    body = options.json_data if isinstance(options.json_data, Mapping) else {}
    return endpoint({**body, **(options.extra_json or {})})


def _changed(options: Any, exchange: Exchange, call: ModelCall) -> Any:
    changes = (exchange.capped(call.cap) if call.cap else {}) | (exchange.advised(call.advice) if call.advice else {})
    return options.model_copy(update={"extra_json": {**(options.extra_json or {}), **changes}}) if changes else options
