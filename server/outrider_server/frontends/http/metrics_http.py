"""Serving /metrics, from threads of its own. Beyond loopback it is guarded as the gRPC port is."""

import asyncio
import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from outrider_server.api.auth import Gate, Role, Unauthenticated
from outrider_server.errors import StartupError
from outrider_server.frontends import listeners
from outrider_server.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10.0


@contextmanager
def serving(address: str, metrics: Metrics, exposure: listeners.Exposure) -> Iterator[str]:
    """Gives the URL, with the real port in place of port 0."""
    host, port = listeners.host_and_port("--metrics", address, exposure)
    if listeners.is_loopback(host):
        exposure = listeners.Exposure()
    registry = CollectorRegistry()
    registry.register(_FromLoop(metrics))
    ProcessCollector(registry=registry)
    try:
        server = _Server(host, port, registry, exposure)
    except OSError as error:
        raise StartupError(f"cannot serve metrics on {address}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
        try:
            yield f"{'https' if exposure.tls else 'http'}://{host}:{server.server_address[1]}/metrics"
        finally:
            server.shutdown()


class _FromLoop(Collector):
    def __init__(self, metrics: Metrics) -> None:
        self._metrics, self._loop = metrics, asyncio.get_running_loop()

    def collect(self) -> list[Metric]:
        return asyncio.run_coroutine_threadsafe(self._metrics.read(), self._loop).result(TIMEOUT_SECONDS)


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, registry: CollectorRegistry, exposure: listeners.Exposure) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.registry, self.gate = registry, exposure.gate
        super().__init__((host.strip("[]"), port), _Handler)
        if exposure.tls:  # the handshake is left to each connection's thread, so that a slow one holds up no other
            self.socket = exposure.tls.for_http.wrap_socket(self.socket, True, do_handshake_on_connect=False)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.log(
            logging.DEBUG if isinstance(sys.exception(), OSError) else logging.ERROR, "a scrape failed", exc_info=True
        )


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = TIMEOUT_SECONDS

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            self._reply(HTTPStatus.NOT_FOUND, b"the metrics are at /metrics\n")
        elif self.server.gate and (denial := self._denial(self.server.gate)):
            self._reply(*denial)
        else:
            encode, content_type = choose_encoder(self.headers.get("Accept", ""))
            self._reply(HTTPStatus.OK, encode(self.server.registry), content_type)

    def _denial(self, gate: Gate) -> tuple[HTTPStatus, bytes] | None:
        try:
            grant = gate.admit((key.lower(), value) for key, value in self.headers.items())
        except Unauthenticated as error:
            return HTTPStatus.UNAUTHORIZED, f"{error}\n".encode()
        if grant.role is Role.monitor or (grant.role is Role.supervisor and "*" in grant.spaces):
            return None
        return HTTPStatus.FORBIDDEN, b"metrics need the role monitor, or a supervisor of every space\n"

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        if status is HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", "Bearer")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line may hold anything, a token included."""
