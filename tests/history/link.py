import asyncio
import contextlib


class Link:
    """The network in front of a Unix socket. It can swallow replies, or everything, and drop connections."""

    def __init__(self, upstream, socket=None):
        self.swallows_replies = self.swallows_all = False
        self._upstream = upstream
        self._socket = socket or upstream.with_suffix(".link")
        self.address = f"unix:{self._socket}"
        self._ends = set()

    async def __aenter__(self):
        self._server = await asyncio.start_unix_server(self._connect, self._socket)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        while self._ends:
            self.cut()
            await asyncio.sleep(0.01)

    def cut(self):
        self.swallows_replies = self.swallows_all = False
        for end in self._ends:
            end.transport.abort()

    async def _connect(self, from_caller, to_caller):
        with contextlib.suppress(OSError), contextlib.closing(to_caller):
            from_sidecar, to_sidecar = await asyncio.open_unix_connection(self._upstream)
            await asyncio.gather(
                self._carry(from_caller, to_sidecar, False), self._carry(from_sidecar, to_caller, True)
            )

    async def _carry(self, source, destination, is_reply):
        self._ends.add(destination)
        with contextlib.suppress(OSError), contextlib.closing(destination):
            while (data := await source.read(65_536)) and not destination.is_closing():
                if not (self.swallows_all or (is_reply and self.swallows_replies)):
                    destination.write(data)
        self._ends.discard(destination)
