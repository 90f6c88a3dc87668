"""`outrider spaces`: which spaces there are, and deleting one."""

from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._client import Address, Json, connect
from outrider_server.cli._output import fail, print_json, say


def command(
    doomed: Annotated[
        str | None, typer.Option("--delete", metavar="SPACE", help="Delete this space, with all its tasks and keys.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Delete it even if it has unfinished tasks or held locks.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List the spaces, or delete one. A space exists from its first write until it is empty or deleted."""
    if doomed == "" or (force and not doomed):
        fail("--delete needs the name of a space")
    with connect(address, doomed or "default") as client:
        if doomed is None:
            names = client.spaces()
        elif not client.delete_space(force=force):
            fail(f"space {doomed!r} holds nothing to delete")
    if doomed:
        print_json({"deleted": doomed}) if as_json else say(
            f"Deleted space {doomed!r}. Its sums stay in `outrider usage`."
        )
    elif as_json:
        print_json(names)
    else:
        for name in names:
            say(name)
