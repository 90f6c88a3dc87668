"""A server that takes the sidecar's webhooks. A config names it as "${HOOK_ADDRESS}"."""

import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

SECRET = "a secret for tests"
PATH = "/services/private-part-of-the-address"


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    at: float


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = hook.statuses.pop(0) if hook.statuses else hook.status
        hook.posts.put(Post(self.path, self.headers, body, time.monotonic()))
        if status:  # or else it hangs up
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    """Answers with each of `statuses`, and then with `status`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses, server.status = queue.Queue(), [], 200
        monkeypatch.setenv("HOOK_ADDRESS", f"http://127.0.0.1:{server.server_port}{PATH}")
        monkeypatch.setenv("HOOK_SECRET", SECRET)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
