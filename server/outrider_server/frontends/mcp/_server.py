"""The tools as MCP declares them. A refusal is an ordinary result, and only a failure of the sidecar is an error."""

import asyncio
import inspect
import os
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from outrider import AsyncClient, OutriderError, Refused
from outrider.adapters._shared import board
from outrider_server.coworkers import key_of_file
from outrider_server.frontends.mcp._desk import Desk, budget_left, mail_receive, mail_send

_PATIENCE_SECONDS, _PARTING_SECONDS = 5.0, 1.0
_INSTRUCTIONS = "A blackboard, locks and mail that you share with other agents who work at the same time."
_ON_FILES = " To mean a file or a folder, give its path, starting with / or ./, and not just its name."
_ONLY_READ = (board.board_list, board.board_read, board.board_locks, budget_left)
# A write names the version that it replaces, which stays in the key's history, so repeating it changes nothing.
_REPEATABLE = (*_ONLY_READ, board.board_write, board.board_lock, board.board_unlock)
_TAKE_PATHS = (board.board_lock, board.board_unlock)
_FOR_THE_DESK = (mail_send, mail_receive, budget_left)


async def serve(address: str, space: str, agent: str, task: str, run: str) -> None:
    desks: list[Desk] = []  # its one, from the first call, when the client's name is known
    async with AsyncClient(address, space, timeout=_PATIENCE_SECONDS) as client, asyncio.TaskGroup() as group:
        renewals = []

        def desk_for(context: Context[Any, Any]) -> Desk:
            if not desks:
                told = context.session.client_params
                desks.append(Desk(client, told.client_info.name if told else "", agent, task, run))
                renewals.append(group.create_task(desks[0].renew_locks()))
            return desks[0]

        server = MCPServer("outrider", instructions=_INSTRUCTIONS, version=version("outrider"), log_level="WARNING")
        for action in (*board.BOARD_ACTIONS, *board.LOCK_ACTIONS, *_FOR_THE_DESK):
            hints = ToolAnnotations(
                read_only_hint=action in _ONLY_READ,
                idempotent_hint=action in _REPEATABLE,
                destructive_hint=False,
                open_world_hint=False,
            )
            description = (action.__doc__ or "") + _ON_FILES * (action in _TAKE_PATHS)
            tool = _tool(action, desk_for)
            server.add_tool(tool, action.__name__, description=description, annotations=hints, structured_output=False)
        await server.run_stdio_async()
        for renewal in renewals:
            renewal.cancel()
        for desk in desks:
            await asyncio.wait([asyncio.create_task(desk.release_locks())], timeout=_PARTING_SECONDS)


def _tool(action: board.Action, desk_for: Callable[[Context[Any, Any]], Desk]) -> Callable[..., Any]:
    async def tool(context: Context[Any, Any], **arguments: Any) -> str:
        desk = desk_for(context)
        try:
            if action in _TAKE_PATHS and arguments["key"].startswith(("/", "./", "../")):
                arguments = await _for_path(desk, **arguments)
            return await action(desk if action in _FOR_THE_DESK else desk.board, **arguments)
        except Refused as refused:
            return board.failure(refused)
        except OutriderError as error:
            raise ToolError(str(error)) from None

    _, *given = inspect.signature(action).parameters.values()
    context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Context)
    vars(tool)["__signature__"] = inspect.Signature([context, *given], return_annotation=str)
    tool.__annotations__ = {it.name: it.annotation for it in (context, *given)}
    tool.__name__ = action.__name__
    return tool


async def _for_path(desk: Desk, key: str, prefix: bool | None = None) -> dict[str, Any]:
    """The arguments that lock the file or folder at a path, or without `prefix` those that unlock it."""
    if "\0" in key:
        raise ToolError("a path cannot hold a null character")
    file = key_of_file(key, os.getcwd())
    folder = file.rstrip("/") + "/"  # without the slash, it would cover its neighbours whose names begin alike
    if prefix is None:
        return {"key": folder if folder in desk.board._tokens else file}
    is_folder = _is_folder(key, prefix)
    key = folder if is_folder else file
    await desk.take_over_from_hook(key, is_folder)
    return {"key": key, "prefix": is_folder}


def _is_folder(path: str, prefix: bool) -> bool:
    """The model's word counts only for what does not exist yet."""
    return os.path.isdir(path) if os.path.exists(path) else prefix or path.endswith("/")
