import os
import signal
import sys
from typing import Annotated

import typer

from outrider import OutriderError
from outrider_server.cli._output import fail
from outrider_server.errors import StartupError


def command(
    console: Annotated[
        bool, typer.Option("--console", help="Then serve the web console, with more to look at, until Ctrl-C.")
    ] = False,
) -> None:
    """Watch scripted agents meet a write conflict, a budget stop, a loop stop and a routed hand-off."""
    from outrider_server.demo.scenes import play
    from outrider_server.demo.stage import AgentFailed

    # Settings meant for the user's own sidecar must not reach the demo's.
    for name in [name for name in os.environ if name.startswith("OUTRIDER_")]:
        del os.environ[name]
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # unwinds, and so cleans up
    try:
        play(console)
    except (AgentFailed, OutriderError, StartupError) as error:
        fail(f"the demo stopped: {error}")
