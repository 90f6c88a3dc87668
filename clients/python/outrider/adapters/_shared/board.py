"""The blackboard as tools for a model. A failure is an answer that it can act on, never an exception."""

import functools
import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, cast

from outrider import _coroutines
from outrider._async.board import AsyncBoard
from outrider.adapters._shared.options import Settings
from outrider.adapters._shared.reporter import AnyAgent, require_agent
from outrider.adapters._shared.requests import RequestAgent
from outrider.adapters._shared.sidecar import sidecar_of
from outrider.errors import Conflict, OutriderError
from outrider.models import Entry

_MOST_KEYS = 200


def board_of(agent: AnyAgent, blocks: bool, timeout: float, space: bool = False) -> AsyncBoard:
    """The agent's own board, with the locks that it holds, for a run of either kind."""
    link = sidecar_of(require_agent(agent).task._transport, timeout).links[blocks]
    if isinstance(agent, RequestAgent):
        return AsyncBoard(cast(Any, link), "" if space else agent.task._memory().id, agent.name)
    own = agent.space_board if space else agent.board
    board = AsyncBoard(cast(Any, link), own._task, agent.name, own._caller["handle"])
    board._tokens = own._tokens
    return board


async def board_list(board: AsyncBoard, prefix: str) -> str:
    """List the keys on the team's shared blackboard that start with a prefix. An empty prefix lists all."""
    entries = await board.list(prefix)
    keys = [{"key": entry.key, "version": entry.version, "writer": entry.writer} for entry in entries[:_MOST_KEYS]]
    return _json({"keys": keys, "more": len(entries) > _MOST_KEYS})


async def board_read(board: AsyncBoard, key: str) -> str:
    """Read a key on the team's shared blackboard. Gives its value and its version, which is 0 if it is absent."""
    return _json(_shown(await board.get(key)))


async def board_write(board: AsyncBoard, key: str, value: str, version: int) -> str:
    """Write a key on the team's shared blackboard. Give the version that you read, or 0 for a new key."""
    try:
        entry = await board.put(key, _parsed(value), if_version=version or None)
    except Conflict as conflict:
        advice = "Not written: the key is at another version. Merge your change into this value, and give this version."
        return _json({"error": advice, **_shown(conflict.current)})
    return _json({"written": key, "version": entry.version})


def _parsed(value: Any) -> Any:
    """An object or a list that a model writes as text is stored as JSON, as other agents' programs would store it."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else value
    except (ValueError, RecursionError):
        return value


def _shown(entry: Entry | None) -> dict[str, Any]:
    return {"value": entry.value, "version": entry.version} if entry else {"value": None, "version": 0}


def _json(answer: dict[str, Any]) -> str:
    return json.dumps(answer, ensure_ascii=False, default=lambda data: f"({len(data)} bytes of binary data)")


def failure(cause: object) -> str:
    return _json({"error": str(cause)})


class BoardTool(NamedTuple):
    """Two plain functions with one name, docstring and signature, from which any framework can make a tool."""

    call: Callable[..., str]
    acall: Callable[..., Awaitable[str]]

    @property
    def name(self) -> str:
        return self.call.__name__

    def definition(self, schema_key: str) -> dict[str, Any]:
        parameters = inspect.signature(self.call).parameters.values()
        fields = {it.name: {"type": "integer" if it.annotation is int else "string"} for it in parameters}
        schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        return {"name": self.name, "description": self.call.__doc__, schema_key: schema}


def tools_of(agent: AnyAgent) -> list[BoardTool]:
    require_agent(agent)

    def tool(action: Callable[..., Awaitable[str]]) -> BoardTool:
        async def act(blocks: bool, /, *arguments: Any, **named: Any) -> str:
            try:
                return await action(board_of(agent, blocks, Settings().timeout), *arguments, **named)
            except OutriderError as error:
                return failure(error)

        def call(*arguments: Any, **named: Any) -> str:
            return _coroutines.run(act(True, *arguments, **named))

        async def acall(*arguments: Any, **named: Any) -> str:
            return await act(False, *arguments, **named)

        for function in (call, acall):
            vars(function)["__signature__"] = inspect.signature(functools.partial(action, None))
            function.__name__, function.__doc__ = action.__name__, action.__doc__
            function.__annotations__ = {name: kind for name, kind in action.__annotations__.items() if name != "board"}
        return BoardTool(call, acall)

    return [tool(board_list), tool(board_read), tool(board_write)]


class BoardTools(list[dict[str, Any]]):
    """The tools' definitions, for `tools=`, with a way to run the calls that the model makes."""

    def __init__(self, agent: AnyAgent, define: Callable[[BoardTool], dict[str, Any]]) -> None:
        self._tools = {tool.name: tool for tool in tools_of(agent)}
        super().__init__(map(define, self._tools.values()))

    def call(self, name: str, arguments: object) -> str:
        """`arguments` are as the model gave them: an object, or its JSON."""
        try:
            named = self._checked(name, arguments)
        except (TypeError, ValueError) as error:
            return failure(error)
        return self._tools[name].call(**named)

    async def acall(self, name: str, arguments: object) -> str:
        try:
            named = self._checked(name, arguments)
        except (TypeError, ValueError) as error:
            return failure(error)
        return await self._tools[name].acall(**named)

    def _checked(self, name: str, arguments: Any) -> dict[str, Any]:
        if name not in self._tools:
            raise ValueError(f"there is no tool {name!r}")
        return inspect.signature(self._tools[name].call).bind(**_parsed(arguments)).arguments
