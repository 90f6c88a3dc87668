"""The manual's blocks that show something, and are not typed, match the real thing."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from outrider import Client
from tests.docs.manual import ROOT, blocks
from tests.docs.outputs import assert_shaped_like
from tests.support import eventually


def test_the_diagram_names_real_modules():
    (diagram,) = blocks("docs/architecture.md", "mermaid")
    packages = re.findall(r'(?s)subgraph (\w+)\["(\w+):.*?\n(.*?)\n *end\n', diagram.text)
    assert packages
    for folder, package, body in packages:
        names = set(re.findall(r"\w+", re.sub(r"\[.*?\]|-- .*? -->", "", body))) - {"judges"}
        assert names <= {path.stem for path in (ROOT / folder / package).iterdir()}


def test_a_webhook_has_the_shape_shown(serve):
    (sample,), posts = blocks("docs/loops.md", "json"), []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as hook:
        threading.Thread(target=hook.handle_request, daemon=True).start()
        config = f"escalation: {{chain: [webhook: 'http://127.0.0.1:{hook.server_port}']}}"
        process = serve(config, flags=["--console", "127.0.0.1:0"], env={"no_proxy": "127.0.0.1"})
        with Client(process.address) as sidecar:
            coder = sidecar.open_task("fix-login").agent("coder")
            for _ in range(3):
                coder.send("qa", "Please review the draft.")
            assert_shaped_like(json.loads(sample.text), eventually(lambda: posts)[0])


def test_a_line_of_the_log_has_the_shape_shown(serve, tmp_path):
    (sample,) = blocks("docs/operations.md", "json")
    with (path := tmp_path / "log").open("wb") as log:
        serve(log=log, flags=["--log-format", "json"])
    (tmp_path / "outrider.yaml").write_text("mode: shadow")
    (line,) = eventually(lambda: re.findall(r".*reloaded.*\n", path.read_text()))
    assert_shaped_like(json.loads(sample.text), json.loads(line))
