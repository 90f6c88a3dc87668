"""`outrider mcp`: one coding agent's tools, on the official SDK. It is a client of the sidecar."""

from outrider_server.frontends.mcp._server import serve

__all__ = ["serve"]
