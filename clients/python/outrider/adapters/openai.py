"""OpenAI's client, metered: `guard(OpenAI(), coder)`."""

from typing import Literal, TypeVar, Unpack

from outrider.adapters._shared.board import BoardTools
from outrider.adapters._shared.extras import needs
from outrider.adapters._shared.meter import Meter
from outrider.adapters._shared.options import Options
from outrider.adapters._shared.reporter import AnyAgent
from outrider.adapters._shared.sdk import guard_client
from outrider.errors import InvalidCall

with needs("openai"):
    import openai

__all__ = ["board_tools", "guard"]

_Client = TypeVar("_Client", bound=openai.OpenAI | openai.AsyncOpenAI)


def guard(client: _Client, agent: AnyAgent, **options: Unpack[Options]) -> _Client:
    """A copy of the client whose model calls spend from the agent's task, and raise `Stopped` when they must end."""
    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise TypeError(f"expected an OpenAI or AsyncOpenAI client, not {type(client).__name__}")
    meter = Meter.of_agent(agent, options)
    guarded: _Client = guard_client(client, meter, "request")
    return guarded


def board_tools(agent: AnyAgent, api: Literal["chat", "responses"] = "chat", *, locks: bool = False) -> BoardTools:
    """The task's board, for `tools=`. Run the model's calls with its `call` or `acall`."""
    if api == "chat":
        return BoardTools(agent, locks, lambda tool: {"type": "function", "function": tool.definition("parameters")})
    if api == "responses":
        return BoardTools(agent, locks, lambda tool: {"type": "function", **tool.definition("parameters")})
    raise InvalidCall(f'api must be "chat" or "responses", not {api!r}')
