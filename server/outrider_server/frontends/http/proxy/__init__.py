"""The proxy: providers' APIs, metered and judged on their way to the provider. `docs/proxy.md` is its manual.

It is a client of the sidecar, built on the adapters' meter, so `outrider run` can serve it in a process of its own.
A request is read by `_routes` and `_callers`, checked by `_metering` and `_conversations`, and sent on by `_relay`.
"""

from outrider_server.frontends.http.proxy._callers import Access
from outrider_server.frontends.http.proxy._server import Options, serving

__all__ = ["Access", "Options", "serving"]
