"""LangChain and LangGraph: middleware for `create_agent`, a guard for hand-built graphs, and a store."""

from outrider.adapters._shared.board import tools_of
from outrider.adapters._shared.extras import needs
from outrider.adapters._shared.reporter import AnyAgent

with needs("langchain"):
    from langchain_core.tools import BaseTool, StructuredTool

    from outrider.adapters.langchain._guard import guard
    from outrider.adapters.langchain._middleware import OutriderMiddleware
    from outrider.adapters.langchain._store import OutriderStore

__all__ = ["OutriderMiddleware", "OutriderStore", "board_tools", "guard"]


def board_tools(agent: AnyAgent, *, locks: bool = False) -> list[BaseTool]:
    """The task's board, for an agent's `tools=` or a `ToolNode`."""
    return [StructuredTool.from_function(tool.call, tool.acall) for tool in tools_of(agent, locks)]
