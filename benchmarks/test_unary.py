"""What Outrider adds to a plain unary RPC, under a load generator that is not Python."""

import re
import shutil
import struct
import subprocess

import pytest

from benchmarks.versus import servers
from benchmarks.versus.contenders import VALUE, to_json
from benchmarks.versus.race import ROUNDS, Result
from outrider import Client
from outrider.v1.board_pb2 import PutRequest
from outrider_server.process import SidecarProcess

REQUESTS = 4_000


def rate_of(address, body):
    headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
    url = f"http://{address}/outrider.v1.BoardService/Put"
    command = ["h2load", "-n", str(REQUESTS), "-c", "4", "-m", "16", "-d", str(body), *headers, url]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"{REQUESTS} succeeded" in printed
    return float(re.search(r"([\d.]+) req/s", printed)[1])


@pytest.mark.skipif(not shutil.which("h2load"), reason="h2load (Debian's nghttp2-client) is not on PATH")
def test_unary_put_beside_an_empty_handler(tmp_path, figure):
    request = PutRequest(key="key", json=to_json(VALUE), overwrite=True).SerializeToString()
    (body := tmp_path / "body").write_bytes(struct.pack(">?I", False, len(request)) + request)
    ours, empty = Result("Outrider"), Result("empty")
    with SidecarProcess() as sidecar, servers.empty_grpc() as port, Client(sidecar.address) as client:
        first = client.board.put("key", VALUE).version
        for _ in range(ROUNDS):
            ours.rates.append(rate_of(sidecar.address, body))
            empty.rates.append(rate_of(f"127.0.0.1:{port}", body))
        assert client.board.get("key").version == first + ROUNDS * REQUESTS
    ratio = ours.times(empty)
    figure("Unary Put from h2load, memory store", f"{ours.rate:,.0f}/s; an empty handler {empty.rate:,.0f}/s")
    figure("  against the empty handler", f"{ratio:.2f} times", "0.8 times", ratio >= 0.8)
