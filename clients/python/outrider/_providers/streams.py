"""A stream of server-sent events, read on its way to the caller."""

import re

from outrider._providers.exchange import MALFORMED, Exchange, object_in

_EVENT_END = re.compile(rb"\r?\n\r?\n")


class EventReader:
    """Bytes go in as they arrive, and come out in whole events.

    The events from the model's last one on are kept until `rest`. So a reply can be judged before anyone acts on it,
    and a caller who leaves at its end has been counted.
    """

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._unread, self._kept = bytearray(), bytearray()

    def feed(self, data: bytes) -> bytes:
        unread, ready, start = self._unread, bytearray(), 0
        searched = max(len(unread) - 3, 0)  # an event may come in many pieces, which must not all be searched again
        unread += data
        for end in [found.end() for found in _EVENT_END.finditer(unread, searched)]:
            event, start = bytes(unread[start:end]), end
            if self._take(event):
                (self._kept if self._exchange.ending or self._exchange.ended else ready).extend(event)
        del unread[:start]
        return bytes(ready)

    def rest(self) -> bytes:
        """For when the exchange has ended, or its stream has."""
        unread = bytes(self._unread)
        rest = bytes(self._kept) + (unread if self._take(unread) else b"")
        self._unread, self._kept = bytearray(), bytearray()
        return rest

    def _take(self, event: bytes) -> bool:
        data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:")).strip()
        self._exchange.ended |= data == b"[DONE]"
        try:
            return self._exchange.take(parsed) if (parsed := object_in(data)) else True
        except MALFORMED:
            return True
