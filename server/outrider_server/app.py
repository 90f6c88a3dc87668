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
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from outrider._local import SCHEME
from outrider_core.settings import Settings
from outrider_server import config, hook
from outrider_server.api.auth import Gate, Headers
from outrider_server.api.entry import Entry
from outrider_server.api.owned import OwnedSpaces
from outrider_server.api.status import Status
from outrider_server.config import tokens
from outrider_server.config.reloader import Reloader
from outrider_server.errors import StartupError
from outrider_server.frontends import listeners, tls
from outrider_server.frontends.grpc.server import GrpcServer
from outrider_server.frontends.local import LocalServer
from outrider_server.runtime.retention import TrustedTime
from outrider_server.runtime.spaces import Spaces
from outrider_server.runtime.upkeep import Upkeep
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
    proxy: str | None = None
    upstreams: Sequence[str] = ()
    stream_usage: bool = True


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
        spaces = Spaces(store, settings, TrustedTime(await store.recall_time()))
        (owned := OwnedSpaces(spaces)).configure(settings)
        member = _member(store, owned, options, certificate)
        forwarder = member.forwarder if member else None
        status = Status(spaces, member.roster if member else None, forwarder.ask_all if forwarder else None)
        entry = Entry(owned, status, gate, forwarder, spans.around if spans else None)
        rpc = GrpcServer(entry, settings.limits, member.receiver.handler() if member else None)
        local = LocalServer(entry, settings.limits, {hook.METHOD: partial(_judge_hook, entry)})
        addresses = [
            local.bind(it, cleanup) if it.startswith(SCHEME) else listeners.bind(rpc.server, it, exposure, cleanup)
            for it in options.listen
        ]
        status.address = options.advertise or listeners.advertised(addresses)
        if member and status.address.startswith(SCHEME):
            raise StartupError("peers call each other over gRPC, so a sidecar on PostgreSQL needs another --listen too")
        cleanup.push_async_callback(rpc.server.stop, GRACE_SECONDS)
        cleanup.push_async_callback(local.stop, GRACE_SECONDS)
        for address in () if certificate else addresses:  # it must not be a way round a client's certificate
            local.bind_beside(address)
        cleanup.push_async_callback(member.leave if member else spaces.stop)
        cleanup.push_async_callback(rpc.health.enter_graceful_shutdown)
        webhooks = Webhooks(spaces)
        # The HTTP front ends are imported only if wanted, which keeps an idle sidecar small and its start quick.
        if options.metrics:
            from outrider_server.frontends.http import metrics
            from outrider_server.telemetry.metrics import Metrics

            endpoint = metrics.serving(options.metrics, Metrics(entry, owned, forwarder, files), exposure)
            log.info("metrics are at %s", await cleanup.enter_async_context(endpoint))
        if options.console:
            from outrider_server.frontends.http import console

            pages = console.serving(options.console, options.console_url, entry, exposure)
            webhooks.console_url = await cleanup.enter_async_context(pages)
            log.info("the console is at %s", webhooks.console_url)
        if owned.embedder:
            await owned.embedder.loaded()
        _tune_the_interpreter()
        if member:
            await member.roster.join(status.address, bool(certificate) and not status.address.startswith("unix:"))
        else:
            for name in await store.spaces():
                await spaces.adopt(name)
        await rpc.server.start()
        await local.start()
        if options.proxy:  # after the spaces, so that it can still settle its calls when it stops
            from outrider_server import proxying

            proxy = proxying.serving(options.proxy, options.upstreams, options.stream_usage, entry, exposure)
            log.info("the proxy is at %s", await cleanup.enter_async_context(proxy))
            proxying.warn_if_unbounded(settings)
        health = rpc.report_health(lambda: spaces.ready and (member is None or member.in_touch))
        chores = [Upkeep(spaces).run(), webhooks.run(), health]
        chores += [member.run()] if member else []
        chores += [config_file.run(owned.configure)] if config_file else []
        chores += [tokens_file.run(gate.replace)] if tokens_file and gate else []
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(chore) for chore in chores]
            on_ready(addresses)
            await stopping.wait()
            for chore in running:
                chore.cancel()


async def _judge_hook(entry: Entry, message: bytes, headers: Headers) -> bytes:
    from outrider_server.hook.serving import from_inside  # which loads the client, and most sidecars never need it

    return await from_inside(entry, message, headers)


def _member(store: Store, owned: OwnedSpaces, options: Options, own: tls.Tls | None) -> "Member | None":
    if not store.shared:
        return None
    from outrider_server.cluster.member import Member
    from outrider_server.stores.postgres.store import PostgresStore

    assert isinstance(store, PostgresStore)
    if options.advertise and not options.advertise.startswith("unix:"):
        listeners.host_and_port("--advertise", options.advertise, listeners.Exposure(allow_unauthenticated=True))
    return Member(store.roster, owned, tls.trust_in_peers(own, options.tls_ca))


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
