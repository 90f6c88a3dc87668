"""A reverse proxy on loopback, as an operator would put in front of the console."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

_OWN_HEADERS = ("connection", "content-length", "date", "server")


class ReverseProxy(ThreadingHTTPServer):
    """Strips `prefix`, and passes the rest to `upstream`, which can be changed while it runs."""

    def __init__(self, prefix, keeps_host=True):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.prefix, self.keeps_host, self.upstream = prefix, keeps_host, ""
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.http = httpx.Client(trust_env=False, timeout=30)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.http.close()


class _Relay(BaseHTTPRequestHandler):
    def do_GET(self):
        reply = self._ask_upstream()
        with contextlib.suppress(ConnectionError):  # the page was closed
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                if name not in _OWN_HEADERS:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

    do_POST = do_GET

    def _ask_upstream(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.startswith(f"{proxy.prefix}/"):
            return httpx.Response(404)
        headers = {name: value for name, value in self.headers.items() if proxy.keeps_host or name != "Host"}
        url = proxy.upstream + self.path.removeprefix(proxy.prefix)
        try:
            return proxy.http.request(self.command, url, headers=headers, content=body)
        except httpx.TransportError:
            return httpx.Response(502, html="<html><h1>502 Bad Gateway</h1></html>")

    def log_message(self, *_):
        pass
