"""`GET /metrics`, for Prometheus. Beyond loopback it is guarded as the gRPC port is."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from prometheus_client.exposition import choose_encoder

from outrider_server.api.auth import Gate, Role, Unauthenticated
from outrider_server.api.failures import code_of
from outrider_server.frontends import listeners
from outrider_server.frontends.http.listener import failure_response, headers_of, listening
from outrider_server.telemetry.metrics import Metrics


@asynccontextmanager
async def serving(address: str, metrics: Metrics, exposure: listeners.Exposure) -> AsyncIterator[str]:
    """Gives the URL, with the real port in place of port 0."""
    host, port = listeners.host_and_port("--metrics", address, exposure)
    if listeners.is_loopback(host):
        exposure = listeners.Exposure()
    async with listening(application(metrics, exposure.gate), "metrics", host, port, exposure.tls) as url:
        yield f"{url}/metrics"


def application(metrics: Metrics, gate: Gate | None) -> web.Application:
    app = web.Application()
    app.router.add_get("/{path:.*}", partial(_scrape, metrics, gate))
    return app


async def _scrape(metrics: Metrics, gate: Gate | None, request: web.Request) -> web.Response:
    if request.path != "/metrics":
        raise web.HTTPNotFound(text="the metrics are at /metrics\n")
    try:
        grant = gate.authenticate(headers_of(request)) if gate else None
    except Unauthenticated as error:
        return failure_response(code_of(error), f"{error}\n")
    if grant and not (grant.role is Role.monitor or (grant.role is Role.supervisor and "*" in grant.spaces)):
        raise web.HTTPForbidden(text="metrics need the role monitor, or a supervisor of every space\n")
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    # Encoding thousands of series on the loop would hold up every call.
    return web.Response(body=await asyncio.to_thread(encode, metrics.read()), headers={"Content-Type": content_type})
