"""Runs `guard` on an event: inside the sidecar for a hook on its host, and otherwise in the hook's own process."""

import asyncio
from typing import TYPE_CHECKING

import msgspec

from outrider import AsyncClient, OutriderError
from outrider._transport.channel import Connector
from outrider._transport.endpoint import Endpoint
from outrider_server.hook.event import Answer, Event
from outrider_server.hook.guard import Guard

if TYPE_CHECKING:
    from outrider_server.api.auth import Headers
    from outrider_server.api.entry import Entry

# Less than the hook waits, so that it learns the cause.
_INSIDE_SECONDS = 2.5


async def _judge(connector: Connector, message: bytes, patience: float) -> bytes:
    try:
        event = msgspec.json.decode(message, type=Event)
        async with AsyncClient._over(connector, event.space or "default", patience) as client:
            answer = await Guard(client, event).judge()
    except (OutriderError, msgspec.MsgspecError) as error:
        answer = Answer(warning=f"Outrider let this through unchecked: {error}")
    return msgspec.json.encode(answer)


def from_afar(address: str, message: bytes, patience: float) -> bytes:
    return asyncio.run(_judge(Endpoint(address), message, patience))


async def from_inside(entry: "Entry", message: bytes, headers: "Headers") -> bytes:
    from outrider_server.frontends.in_process import InProcess

    entry.authenticate(headers)
    token = str(dict(headers()).get("authorization", "")).partition(" ")[2]
    return await _judge(InProcess(entry, token), message, _INSIDE_SECONDS)
