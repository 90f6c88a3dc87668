"""Anthropic's client, metered: `guard(Anthropic(), coder)`."""

from typing import TypeVar, Unpack

from outrider.adapters._shared.board import BoardTools
from outrider.adapters._shared.extras import needs
from outrider.adapters._shared.meter import Meter
from outrider.adapters._shared.options import Options
from outrider.adapters._shared.reporter import AnyAgent
from outrider.adapters._shared.sdk import guard_client

with needs("anthropic"):
    from anthropic._base_client import AsyncAPIClient, SyncAPIClient

__all__ = ["board_tools", "guard"]

_Client = TypeVar("_Client", bound=SyncAPIClient | AsyncAPIClient)


def guard(client: _Client, agent: AnyAgent, **options: Unpack[Options]) -> _Client:
    """A copy of the client whose model calls spend from the agent's task, and raise `Stopped` when they must end."""
    if not isinstance(client, SyncAPIClient | AsyncAPIClient):
        raise TypeError(f"expected an Anthropic or AsyncAnthropic client, not {type(client).__name__}")
    meter = Meter.of_agent(agent, options)
    # Middleware may make several different requests of one call, so each attempt is a model call.
    guarded: _Client = guard_client(client, meter, "_attempt_request")
    return guarded


def board_tools(agent: AnyAgent, *, locks: bool = False) -> BoardTools:
    """The task's board, for `tools=`. Run the model's calls with its `call` or `acall`."""
    return BoardTools(agent, locks, lambda tool: tool.definition("input_schema"))
