"""`outrider overview`: what needs a person, across spaces."""

from dataclasses import asdict

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, connect
from outrider_server.cli._figures import ago
from outrider_server.cli._output import print_json, print_table, say


def command(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show what is stuck, paused or nearly used up, in all spaces, the gravest kind first."""
    with connect(address) as client:
        concerns = client.overview()
    if as_json:
        print_json([asdict(concern) for concern in concerns])
    elif concerns:
        rows = (
            (
                it.kind.replace("_", " "),
                it.space,
                it.task,
                ago(it.since) if it.since else "",
                it.message + _id_of(it.escalation),
            )
            for it in concerns
        )
        print_table(("what", "space", "task", "for", ""), rows)
    else:
        say("Nothing is stuck, paused or nearly used up.")


def _id_of(escalation: int) -> str:
    return f" (escalation {escalation})" if escalation else ""
