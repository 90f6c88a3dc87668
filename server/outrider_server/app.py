"""Starts the parts of the sidecar, and stops them in order."""

import asyncio
import gc
import logging
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from outrider_core.settings import MIB, Settings
from outrider_server import config
from outrider_server.api.auth import Gate
from outrider_server.api.calls import Calls
from outrider_server.api.status import Status
from outrider_server.config import tokens
from outrider_server.config.reloader import Reloader
from outrider_server.frontends import listeners, tls
from outrider_server.frontends.grpc.service import Reflection, Service
from outrider_server.runtime.spaces import Spaces
from outrider_server.runtime.webhooks import Webhooks
from outrider_server.stores import Store, open_store
from outrider_server.telemetry import tracing

if TYPE_CHECKING:
    from outrider_server.cluster.member import Member
    from outrider_server.telemetry.spans import Spans

log = logging.getLogger(__name__)

# Long enough for committed replies to go out. Idle streams are then cut.
GRACE_SECONDS = 0.25
# A collector that is down must not hold up a stop.
LAST_SPANS_SECONDS = 2.0


@dataclass(frozen=True)
class Options:
    listen: Sequence[str]
    store: str
    config: Path | None = None
    allow_unauthenticated_network: bool = False
    tokens: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    tls_ca: Path | None = None
    metrics: str | None = None
    console: str | None = None
    console_url: str | None = None
    advertise: str | None = None


async def serve(options: Options, on_ready: Callable[[list[str]], None]) -> None:
    """Runs until SIGTERM or SIGINT."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    config_file = Reloader(options.config, config.load, "config") if options.config else None
    tokens_file = Reloader(options.tokens, tokens.load, "tokens file") if options.tokens else None
    files: list[Reloader[Any]] = [file for file in (config_file, tokens_file) if file]
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, _reload, files)
    settings = config.load(options.config) if options.config else Settings()
    gate = Gate(tokens.load(options.tokens)) if options.tokens else None
    certificate = tls.load(options.tls_cert, options.tls_key, options.tls_client_ca, options.tls_ca)
    exposure = listeners.Exposure(gate, certificate, options.allow_unauthenticated_network)
    async with AsyncExitStack() as cleanup:
        if spans := tracing.from_environment():
            cleanup.callback(_send_last, spans)
        store = await open_store(options.store)
        cleanup.push_async_callback(store.close)
        spaces = Spaces(store, settings)
        (calls := Calls(spaces)).configure(settings)
        member = _member(store, spaces, calls, options, certificate)
        status = Status(spaces, member.roster if member else None)
        service = Service(spaces, calls, status, member.forwarder if member else None, gate, spans)
        server = grpc.aio.server(options=_server_options(settings))
        checker = _register(server, service, member)
        addresses = [listeners.bind(server, address, exposure, cleanup) for address in options.listen]
        status.address = options.advertise or listeners.advertised(addresses)
        cleanup.push_async_callback(server.stop, GRACE_SECONDS)
        cleanup.push_async_callback(member.leave if member else spaces.stop)
        cleanup.push_async_callback(checker.enter_graceful_shutdown)
        webhooks = Webhooks(spaces)
        if options.metrics:
            from outrider_server.frontends.http import metrics_http  # only if wanted, which keeps start-up quick
            from outrider_server.telemetry import metrics

            endpoint = metrics_http.serving(options.metrics, metrics.Metrics(service, calls, spaces, files), exposure)
            log.info("metrics are at %s", cleanup.enter_context(endpoint))
        if options.console:
            from outrider_server.frontends.http import console

            pages = console.serving(options.console, options.console_url, service, exposure)
            webhooks.console_url = await cleanup.enter_async_context(pages)
            log.info("the console is at %s", webhooks.console_url)
        if calls.embedder:
            await calls.embedder.loaded()
        _tune_the_interpreter()
        if member:
            await member.roster.join(status.address, bool(certificate) and not status.address.startswith("unix:"))
        else:
            for name in await store.spaces():
                await spaces.adopt(name)
        await server.start()
        chores = [spaces.keep_up(), webhooks.run(), _report_health(checker, spaces, member)]
        chores += [member.run()] if member else []
        chores += [config_file.run(calls.configure)] if config_file else []
        chores += [tokens_file.run(gate.replace)] if tokens_file and gate else []
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(chore) for chore in chores]
            on_ready(addresses)
            await stopping.wait()
            for chore in running:
                chore.cancel()


def _member(store: Store, spaces: Spaces, calls: Calls, options: Options, own: tls.Tls | None) -> "Member | None":
    if not store.shared:
        return None
    from outrider_server.cluster.member import Member
    from outrider_server.stores.postgres.store import PostgresStore

    assert isinstance(store, PostgresStore)
    if options.advertise and not options.advertise.startswith("unix:"):
        listeners.host_and_port("--advertise", options.advertise, listeners.Exposure(allow_unauthenticated=True))
    return Member(store.roster, spaces, calls, tls.trust_in_peers(own, options.tls_ca))


def _tune_the_interpreter() -> None:
    sys.setswitchinterval(0.0005)  # a commit in a thread waits this long for the GIL, several times
    gc.set_threshold(20_000, 20, 20)  # a batch makes thousands of objects, and all die with it
    gc.freeze()  # what start-up made lives for ever, so collections need not look at it


def _send_last(spans: "Spans") -> None:
    (closing := threading.Thread(target=spans.close, daemon=True)).start()
    closing.join(LAST_SPANS_SECONDS)


def _reload(files: list[Reloader[Any]]) -> None:
    for file in files:
        file.ask()


def _server_options(settings: Settings) -> list[tuple[str, int]]:
    # Roomy, so that a value over its limit meets our refusal, which names the limit, and not gRPC's.
    largest = min(max(32 * MIB, 4 * settings.limits.value_bytes), 2**31 - 1)
    return [
        ("grpc.so_reuseport", 0),  # or two sidecars would split one port's connections
        ("grpc.max_receive_message_length", largest),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
        # gRPC cancels calls at random once a thousand are queued, as when a fleet reconnects.
        ("grpc.server.max_pending_requests", 4 * settings.limits.waiters),
        ("grpc.server.max_pending_requests_hard_limit", 8 * settings.limits.waiters),
    ]


def _register(server: grpc.aio.Server, service: Service, member: "Member | None") -> "health.aio.HealthServicer":
    handlers = service.handlers()
    for name, methods in handlers.items():
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, methods)])
    if member:
        server.add_generic_rpc_handlers([member.receiver.handler()])
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    names = [*handlers, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflector = Reflection(names, service)
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(reflector, server)  # type: ignore[no-untyped-call]
    return checker


async def _report_health(checker: "health.aio.HealthServicer", spaces: Spaces, member: "Member | None") -> None:
    status = health_pb2.HealthCheckResponse
    reported = True
    while True:
        if (ready := spaces.ready and (member is None or member.in_touch)) != reported:
            reported = ready
            await checker.set("", status.SERVING if reported else status.NOT_SERVING)
        await asyncio.sleep(0.2)
