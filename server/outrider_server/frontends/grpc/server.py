"""The gRPC server: our RPCs, the peers' one, and the standard services for health and reflection."""

import asyncio
from collections.abc import Callable

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from outrider_core.settings import Limits
from outrider_server.api.entry import Entry
from outrider_server.frontends import methods
from outrider_server.frontends.grpc import service


class GrpcServer:
    def __init__(self, entry: Entry, limits: Limits, for_peers: grpc.GenericRpcHandler | None) -> None:
        handlers = service.handlers(entry)
        ours = [grpc.method_handlers_generic_handler(name, methods) for name, methods in handlers.items()]
        self.server = server = grpc.aio.server(None, [*ours, *filter(None, [for_peers])], options=_options(limits))
        self.health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self.health, server)
        reflector = service.Reflection([*handlers, health.SERVICE_NAME, reflection.SERVICE_NAME], entry)
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(reflector, server)  # type: ignore[no-untyped-call]

    async def report_health(self, is_ready: Callable[[], bool]) -> None:
        status, reported = health_pb2.HealthCheckResponse, True
        while True:
            if is_ready() != reported:
                reported = not reported
                await self.health.set("", status.SERVING if reported else status.NOT_SERVING)
            await asyncio.sleep(0.2)


def _options(limits: Limits) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),  # or two sidecars would split one port's connections
        ("grpc.max_receive_message_length", methods.largest_request(limits)),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
        # gRPC cancels calls at random once a thousand are queued, as when a fleet reconnects.
        ("grpc.server.max_pending_requests", 4 * limits.waiters),
        ("grpc.server.max_pending_requests_hard_limit", 8 * limits.waiters),
    ]
