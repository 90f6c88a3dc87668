"""The local channel: the same messages as gRPC's, in frames on a Unix socket, with no thread between them and the loop.

`outrider._local` describes the frames. Like every front end, it may import the entry and no other front end.
"""

from outrider_server.frontends.local._server import LocalServer

__all__ = ["LocalServer"]
