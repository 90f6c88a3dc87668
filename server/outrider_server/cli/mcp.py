"""`outrider mcp`: the board, locks, mail and the budget as tools for a coding agent."""

import asyncio
import os
from importlib.util import find_spec
from typing import Annotated

from outrider import DEFAULT_ADDRESS, OutriderError
from outrider_server.cli._amounts import flag
from outrider_server.cli._client import Address, Space
from outrider_server.cli._output import fail


def command(
    agent: Annotated[str, flag("agent", "The agent's name; by default one is made from its process.")] = "",
    task: Annotated[str, flag("task", "The task for its mail and its budget; by default `team`.")] = "",
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
) -> None:
    """Serve the board, locks, mail and the budget to one agent, over MCP on standard input and output."""
    if not find_spec("mcp"):
        fail("this needs the extra `mcp`: run `pip install '.[mcp]'` in Outrider's folder")
    from outrider_server.frontends import mcp

    try:
        asyncio.run(mcp.serve(address, space, agent, task, os.environ.get("OUTRIDER_RUN", "")))
    except OutriderError as error:
        fail(error)
