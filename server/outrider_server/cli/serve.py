import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._output import fail, printable, say


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def command(
    config: Annotated[Path | None, typer.Option(envvar="OUTRIDER_CONFIG", help="A YAML config file.")] = None,
    listen: Annotated[
        list[str] | None,
        typer.Option(
            envvar="OUTRIDER_LISTEN", help="HOST:PORT or unix:PATH; repeatable.", show_default=DEFAULT_ADDRESS
        ),
    ] = None,
    store: Annotated[str, typer.Option(envvar="OUTRIDER_STORE", help="A SQLite file, or `memory`.")] = "outrider.db",
    allow_unauthenticated_network: Annotated[
        bool,
        typer.Option(
            "--allow-unauthenticated-network",
            envvar="OUTRIDER_ALLOW_UNAUTHENTICATED_NETWORK",
            help="Listen beyond loopback, trusting everyone who can connect.",
        ),
    ] = False,
) -> None:
    """Run the sidecar until SIGTERM."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # read on import; our own errors say more
    import uvloop

    from outrider_server import app
    from outrider_server.config import ConfigError
    from outrider_server.errors import StartupError, StoreError

    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    options = app.Options(listen or [DEFAULT_ADDRESS], store, config, allow_unauthenticated_network)
    try:
        uvloop.run(app.serve(options, lambda addresses: say(f"outrider is listening on {' '.join(addresses)}")))
    except ConfigError as error:
        fail(*error.problems)
    except (StartupError, StoreError) as error:
        fail(error)
