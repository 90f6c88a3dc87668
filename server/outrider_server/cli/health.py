import os
from typing import Annotated, Any, NoReturn

import typer

from outrider import DEFAULT_ADDRESS, InvalidCall

# Under a container's health check, so that its log holds our reason and not just a time-out.
TIMEOUT_SECONDS = 3.0


# A health check runs this every few seconds, so it loads neither the client's messages nor, while all is well, Rich.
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

    from outrider._transport.endpoint import Endpoint

    try:
        with Endpoint(address, token="").channel(grpc) as channel:
            stub: Any = HealthStub(channel)  # its published types lack the methods
            reply = stub.Check(HealthCheckRequest(), timeout=TIMEOUT_SECONDS)
    except InvalidCall as error:
        _fail(str(error))
    except grpc.RpcError as error:
        _fail(f"no answer from the sidecar at {address}: {error.details()}")
    if reply.status != HealthCheckResponse.SERVING:
        _fail(f"the sidecar at {address} is not serving: it is stopping, or its store has failed")
    print("serving")


def _fail(reason: str) -> NoReturn:
    from outrider_server.cli._output import fail

    fail(reason)
