"""`outrider backup`: copy a store to a file, while it is served or not."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from outrider_server.cli._output import fail, say
from outrider_server.errors import StartupError, StoreError
from outrider_server.stores.backup import back_up


def command(
    file: Annotated[Path, typer.Argument(help="The backup to write. It must not exist.")],
    store: Annotated[str, typer.Option(envvar="OUTRIDER_STORE", help="The store to read.")] = "outrider.db",
) -> None:
    """Write a consistent backup of a store. A sidecar may be serving it."""
    try:
        contents = asyncio.run(back_up(store, file))
    except (StartupError, StoreError) as error:
        fail(error)
    except OSError as error:
        fail(f"cannot write {file}: {error.strerror}")
    say(f"Backed up {contents} to {file}.")
