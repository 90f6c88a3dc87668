"""`outrider status`: the sidecars, and who owns which space."""

from collections import Counter
from datetime import datetime

from outrider import DEFAULT_ADDRESS, Client
from outrider.v1.cluster_pb2 import GetStatusResponse
from outrider_server.cli._client import Address, Json, connect
from outrider_server.cli._output import print_json, print_table, say


def command(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show the sidecars that share this one's store, who owns which space, and the quotas that are nearly used."""
    with connect(address) as client:
        status = _fetch(client)
    quotas = [concern for concern in status.concerns if concern.kind == "quota"]
    if as_json:
        fields = ("id", "address", "version", "started_at", "alive")
        sidecars = [{field: getattr(sidecar, field) for field in fields} for sidecar in status.sidecars]
        spaces = [{"name": space.name, "owner": space.owner or None} for space in status.spaces]
        near = [
            {"space": it.space or None, "quota": it.subject, "used_share": it.used_share, "message": it.message}
            for it in quotas
        ]
        print_json({"answered_by": status.answered_by, "sidecars": sidecars, "spaces": spaces, "quotas": near})
        return
    _show(status)
    if quotas:
        say()
        print_table(("Space", "Nearly used"), ((it.space, it.message) for it in quotas))


def _fetch(client: Client) -> GetStatusResponse:
    status: GetStatusResponse = client._transport.call("get_status", {"with_concerns": True})
    while status.more:
        page = client._transport.call("get_status", {"after_space": status.spaces[-1].name})
        status.spaces.extend(page.spaces)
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
