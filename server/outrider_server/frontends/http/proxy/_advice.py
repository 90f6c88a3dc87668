"""Putting a warning in a request, and keeping it in every later one.

The caller never sees the warning, so it resends a history without it. Providers cache a history's beginning, and bind
thinking blocks to all that came before them, so each warning is put back where it first stood. The warnings are kept
on the task's board, since a conversation that lost one would be rejected from then on.
"""

import json
import re

from xxhash import xxh3_64_hexdigest

from outrider._providers.exchange import Exchange, Json, object_in
from outrider.errors import OutriderError
from outrider_server.frontends.http.proxy._conversations import ConversationMeter

# Once this many are kept, no more are given, since dropping an old one would change the history.
_MOST_KEPT = 200
# A warning that differs only in its figures is not given again within this many items of the history.
_QUIET_ITEMS = 20


async def load(meter: ConversationMeter) -> None:
    if meter.conversation.advice is None:
        (found,) = await meter.sidecar.links[False].call_many(meter.memory, [("get", _where(meter))])
        if not isinstance(found, OutriderError):
            stored = object_in(found.entry.json.encode())
            meter.conversation.advice = {key: str(text) for key, text in stored.items() if re.match(r"\d+ ", key)}


async def advised(meter: ConversationMeter, exchange: Exchange, warning: str) -> Json:
    """The fields of the request to replace."""
    kept = meter.conversation.advice
    if kept is None or not (kept or warning):
        return {}
    history = exchange.history()
    places = {int(anchor.partition(" ")[0]) for anchor in kept}
    anchors = {place: _anchor(exchange, history, place) for place in places if place < len(history)}
    advice = {place: kept[anchor] for place, anchor in anchors.items() if anchor in kept}
    recent = {_wording(text) for place, text in advice.items() if place >= len(history) - _QUIET_ITEMS}
    if warning and _wording(warning) not in recent and len(advice) < _MOST_KEPT:
        if len(kept) >= 2 * _MOST_KEPT:  # some belong to histories that have been compacted away
            del kept[next(anchor for anchor in kept if anchor not in anchors.values())]
        last = exchange.advice_place()
        advice[last] = kept[_anchor(exchange, history, last)] = warning
        await meter.sidecar.links[False].call_many(meter.memory, [("put", {**_where(meter), "json": json.dumps(kept)})])
    return exchange.advised_after(advice) if advice else {}


def _where(meter: ConversationMeter) -> Json:
    """It names no agent, so that the write does not count as that agent's progress."""
    return {"task": meter.memory.id, "key": f"outrider/advice/{meter.name}"}


def _anchor(exchange: Exchange, history: list[Json], place: int) -> str:
    """It leaves out what callers change in old messages: cache marks, and results that they have cleared."""
    message = exchange.message(history[place])
    content = [message.author, [result.id for result in message.results] or message.text]
    return f"{place} {xxh3_64_hexdigest(ascii(content).encode())}"


def _wording(warning: str) -> str:
    return re.sub(r"[\d,.]+", "", warning)
