import os
from typing import Annotated, NoReturn

import typer

from outrider import DEFAULT_ADDRESS

# Under a container's health check, so that its log holds our reason and not just a time-out.
TIMEOUT_SECONDS = 3.0


# A health check runs this every few seconds, so it loads neither the client nor, while all is well, Rich.
def command(
    address: Annotated[
        str, typer.Option(envvar="OUTRIDER_ADDRESS", help="The sidecar: HOST:PORT or unix:PATH.")
    ] = DEFAULT_ADDRESS,
) -> None:
    """Exit with 0 if the sidecar is serving, and with 1 if not. Needs no token."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # read on import; our own errors say more
    import grpc
    from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
    from grpc_health.v1.health_pb2_grpc import HealthStub

    options = [("grpc.default_authority", "localhost"), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(address, options) as channel:
        try:
            reply = HealthStub(channel).Check(HealthCheckRequest(), timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            _fail(f"no answer from the sidecar at {address}: {error.details()}")
    if reply.status != HealthCheckResponse.SERVING:
        _fail(f"the sidecar at {address} is not serving: it is stopping, or its store has failed")
    print("serving")


def _fail(reason: str) -> NoReturn:
    from outrider_server.cli._output import fail

    fail(reason)
