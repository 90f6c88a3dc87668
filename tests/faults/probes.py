import re
from pathlib import Path

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from outrider._transport.endpoint import Endpoint
from outrider._transport.methods import METHODS

MIB = 1024 * 1024


def is_serving(sidecar):
    with connect(sidecar) as channel:
        return HealthStub(channel).Check(HealthCheckRequest(), timeout=10).status == HealthCheckResponse.SERVING


def memory_mib(sidecar):
    """The most that it has ever had resident."""
    if not (status := Path(f"/proc/{sidecar.process.pid}/status")).exists():
        pytest.skip("only Linux reports another process's peak memory")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024


def connect(sidecar, api=grpc):
    return Endpoint(sidecar.address).channel(api)


def call(channel, name, /, timeout=60, **fields):
    """One attempt, with none of the client's batching or retries."""
    method = METHODS[name]
    rpc = channel.unary_unary(method.path, method.request_type.SerializeToString, method.response_type.FromString)
    return rpc(method.request_type(**fields), timeout=timeout)
