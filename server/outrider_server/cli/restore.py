"""`outrider restore`: fill a store from a backup."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from outrider_server.cli._output import fail, say
from outrider_server.errors import StartupError, StoreError
from outrider_server.stores import name_of
from outrider_server.stores.backup import restore


def command(
    file: Annotated[Path, typer.Argument(help="A file that `outrider backup` wrote.")],
    store: Annotated[str, typer.Option(envvar="OUTRIDER_STORE", help="The store to fill.")] = "outrider.db",
    replace: Annotated[
        bool, typer.Option("--replace", envvar="OUTRIDER_REPLACE", help="Lose whatever the store holds now.")
    ] = False,
) -> None:
    """Verify a backup, and restore it into a store that no sidecar is serving."""
    try:
        contents = asyncio.run(restore(file, store, replace))
    except (StartupError, StoreError) as error:
        fail(error)
    except OSError as error:
        fail(f"cannot read {file}: {error.strerror}")
    say(f"Restored {contents} to the store {name_of(store)}.")
