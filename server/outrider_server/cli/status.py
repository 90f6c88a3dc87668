"""`outrider status`: the sidecars, and who owns which space."""

from collections import Counter
from datetime import datetime

import grpc

from outrider import DEFAULT_ADDRESS, OutriderError
from outrider._transport.endpoint import Endpoint
from outrider.v1.cluster_pb2 import GetStatusRequest, GetStatusResponse
from outrider.v1.cluster_pb2_grpc import ClusterServiceStub
from outrider_server.cli._client import TIMEOUT_SECONDS, Address, Json
from outrider_server.cli._output import fail, print_json, print_table, say


def command(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show the sidecars that share this one's store, and who owns which space."""
    try:
        status = _fetch(Endpoint(address))
    except OutriderError as error:
        fail(error)
    except grpc.RpcError as error:
        fail(f"no status from the sidecar at {address}: {error.details()}")
    if as_json:
        fields = ("id", "address", "version", "started_at", "alive")
        sidecars = [{field: getattr(sidecar, field) for field in fields} for sidecar in status.sidecars]
        spaces = [{"name": space.name, "owner": space.owner or None} for space in status.spaces]
        print_json({"answered_by": status.answered_by, "sidecars": sidecars, "spaces": spaces})
    else:
        _show(status)


def _fetch(endpoint: Endpoint) -> GetStatusResponse:
    status = GetStatusResponse(more=True)
    with endpoint.channel(grpc) as channel:
        while status.more:
            request = GetStatusRequest(after_space=status.spaces[-1].name if status.spaces else "")
            page = ClusterServiceStub(channel).GetStatus(request, TIMEOUT_SECONDS, endpoint.metadata())
            del status.sidecars[:]
            status.MergeFrom(page)
            status.more = page.more
    return status


def _show(status: GetStatusResponse) -> None:
    counts = Counter(space.owner for space in status.spaces)
    rows = [
        (
            sidecar.address + (" (this one)" if sidecar.id == status.answered_by else ""),
            "alive" if sidecar.alive else "silent",
            counts[sidecar.id],
            sidecar.version,
            f"{datetime.fromtimestamp(sidecar.started_at):%Y-%m-%d %H:%M:%S}",
        )
        for sidecar in status.sidecars
    ]
    print_table(("Sidecar", "State", "Spaces", "Version", "Since"), rows)
    addresses = {sidecar.id: sidecar.address for sidecar in status.sidecars}
    if status.spaces:
        say()
        print_table(
            ("Space", "Owner"), ((space.name, addresses.get(space.owner, "none yet")) for space in status.spaces)
        )
