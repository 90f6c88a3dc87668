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
from outrider.errors import Conflict, Locked, OutriderError
from outrider.models import Entry

# `outrider hook` keeps its notes on the space's board under this prefix. They would crowd a model's listing.
HOOK_NOTES = "~hook/"
_MOST_KEYS = 200
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


class ToolBoard(AsyncBoard):
    # A model's lock outlives the call that took it. Unless something renews it, it must outlast the model's thinking.
    lease_seconds = 300.0


def board_of(agent: AnyAgent, blocks: bool, timeout: float, space: bool = False) -> ToolBoard:
    """The agent's own board, with the locks that it holds, for a run of either kind."""
    link = sidecar_of(require_agent(agent).task._transport, timeout).links[blocks]
    if isinstance(agent, RequestAgent):
        memory = agent.task._memory()
        board = ToolBoard(cast(Any, link), "" if space else memory.id, agent.name)
        board._tokens = {} if space else memory.agents[agent.name].lock_tokens
        return board
    own = agent.space_board if space else agent.board
    board = ToolBoard(cast(Any, link), own._task, agent.name, own._caller["handle"])
    board._tokens = own._tokens
    return board


async def board_list(board: ToolBoard, prefix: str) -> str:
    """List the keys on the team's shared blackboard that start with a prefix. An empty prefix lists all."""
    entries = [entry for entry in await board.list(prefix) if not entry.key.startswith(HOOK_NOTES)]
    keys = [{"key": entry.key, "version": entry.version, "writer": entry.writer} for entry in entries[:_MOST_KEYS]]
    return as_json({"keys": keys, "more": len(entries) > _MOST_KEYS})


async def board_read(board: ToolBoard, key: str) -> str:
    """Read a key on the team's shared blackboard. Gives its value and its version, which is 0 if it is absent."""
    return as_json(_shown(await board.get(key)))


async def board_write(board: ToolBoard, key: str, value: str, version: int) -> str:
    """Write a key on the team's shared blackboard. Give the version that you read, or 0 for a new key."""
    try:
        entry = await board.put(key, _parsed(value), if_version=version or None)
    except Conflict as conflict:
        advice = "Not written: the key is at another version. Merge your change into this value, and give this version."
        return as_json({"error": advice, **_shown(conflict.current)})
    except Locked as locked:
        if locked.reason != "lock_lost":
            raise
        board._tokens.pop(locked.refusal.key, None)
        return failure(f"Not written: {locked}. Lock it again, and read what has changed.")
    return as_json({"written": key, "version": entry.version})


async def board_lock(board: ToolBoard, key: str, prefix: bool = False) -> str:
    """Lock a key, so that only you can write it until you unlock it. With prefix, lock all keys that start so."""
    fields = {"key": key, "prefix": prefix, "ttl_seconds": board.lease_seconds, **board._writer}
    try:
        board._tokens[key] = (await board._transport.call("acquire_lock", fields)).token
    except Locked as locked:
        held = locked.refusal.lock
        if not (held and board._tokens.get(held.key) == held.token):
            advice = "Do other work, and try again later."
            return as_json({"error": f"Not locked: {locked}. {advice}", "holder": locked.holder})
        if prefix and not (held.prefix and key.startswith(held.key)):
            return failure(f"Not locked: it would cover your own lock on {held.key!r}. Unlock it first.")
        await board._transport.call("renew_lock", {"key": held.key, "token": held.token, **board._caller})
        key = held.key
    return as_json({"locked": key})


async def board_unlock(board: ToolBoard, key: str) -> str:
    """Unlock a key or a prefix that you have locked."""
    if key not in board._tokens:
        return as_json({"error": "You hold no lock on that key.", "yours": sorted(board._tokens)})
    try:
        await board._transport.call("release_lock", {"key": key, "token": board._tokens[key], **board._caller})
    except Locked as lost:
        answer = failure(f"It was no longer yours: {lost}")
    else:
        answer = as_json({"unlocked": key})
    board._tokens.pop(key, None)  # kept after any other failure, so that the model can try again
    return answer


async def board_locks(board: ToolBoard) -> str:
    """List what is locked, and by whom."""
    leases = await board.locks()
    locks = [
        {"key": it.key, "prefix": it.prefix, "holder": it.holder, "yours": board._tokens.get(it.key) == it.token}
        for it in leases[:_MOST_KEYS]
    ]
    return as_json({"locks": locks, "more": len(leases) > _MOST_KEYS})


Action = Callable[..., Awaitable[str]]
BOARD_ACTIONS: tuple[Action, ...] = (board_list, board_read, board_write)
LOCK_ACTIONS: tuple[Action, ...] = (board_lock, board_unlock, board_locks)


def _parsed(value: Any) -> Any:
    """An object or a list that a model writes as text is stored as JSON, as other agents' programs would store it."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else value
    except (ValueError, RecursionError):
        return value


def _shown(entry: Entry | None) -> dict[str, Any]:
    return {"value": entry.value, "version": entry.version} if entry else {"value": None, "version": 0}


def as_json(answer: dict[str, Any]) -> str:
    return json.dumps(answer, ensure_ascii=False, default=lambda data: f"({len(data)} bytes of binary data)")


def failure(cause: object) -> str:
    return as_json({"error": str(cause)})


class BoardTool(NamedTuple):
    """Two plain functions with one name, docstring and signature, from which any framework can make a tool."""

    call: Callable[..., str]
    acall: Callable[..., Awaitable[str]]

    @property
    def name(self) -> str:
        return self.call.__name__

    def definition(self, schema_key: str) -> dict[str, Any]:
        parameters = inspect.signature(self.call).parameters.values()
        fields = {it.name: {"type": _JSON_TYPES[it.annotation]} for it in parameters}
        schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        return {"name": self.name, "description": self.call.__doc__, schema_key: schema}


def tools_of(agent: AnyAgent, locks: bool) -> list[BoardTool]:
    require_agent(agent)

    def tool(action: Action) -> BoardTool:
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

    return list(map(tool, BOARD_ACTIONS + LOCK_ACTIONS * locks))


class BoardTools(list[dict[str, Any]]):
    """The tools' definitions, for `tools=`, with a way to run the calls that the model makes."""

    def __init__(self, agent: AnyAgent, locks: bool, define: Callable[[BoardTool], dict[str, Any]]) -> None:
        self._tools = {tool.name: tool for tool in tools_of(agent, locks)}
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
