"""A task for each request of a web service, under guards that are built once."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple, Self, Unpack

from outrider import _wire
from outrider._async.client import AsyncClient
from outrider._sync.client import Client
from outrider._transport import methods
from outrider._wire import TaskOptions
from outrider.adapters._shared.memory import TaskMemory
from outrider.errors import InvalidCall


class RequestTasks:
    """Give it, or its `agent`, to a guard in place of a task. Calls then spend from the task of the enclosing `open`.

    The options are those of `open_task`, for every request. Nothing here waits for the sidecar.
    """

    def __init__(self, client: Client | AsyncClient, **options: Unpack[TaskOptions]) -> None:
        self._transport, self._options = client._transport, options
        self._current: ContextVar[TaskMemory | None] = ContextVar("outrider_request", default=None)
        self._opening("", options)

    def agent(self, name: str) -> "RequestAgent":
        return RequestAgent(self, name)

    def open(
        self, id: str = "", *, is_gone: Callable[[], object] | None = None, **options: Unpack[TaskOptions]
    ) -> "RequestTask":
        """For a `with` around one request. Its options and labels add to those of every request.

        `is_gone`, which may be async, says whether the caller has left. Without it, a pause stops the request at once.
        """
        merged = self._options | options
        merged["labels"] = {**self._options.get("labels", {}), **options.get("labels", {})}
        id = id or f"request-{os.urandom(8).hex()}"
        return RequestTask(self, TaskMemory(id, [self._opening(id, merged)], is_request=True, is_gone=is_gone))

    def _opening(self, id: str, options: TaskOptions) -> methods.Fields:
        """A mistake is raised here, since later it would only let the request through unmetered."""
        if "/" in id:
            raise InvalidCall(f"a task's id may not contain a slash: {id[:80]!r}")
        methods.build("open_task", "", fields := _wire.task_fields(id, options), 0)
        return fields

    def _memory(self) -> TaskMemory:
        if (memory := self._current.get()) is None:
            raise InvalidCall("this guard spends from a request's task, so call it inside `with tasks.open():`")
        return memory


class RequestAgent(NamedTuple):
    task: RequestTasks
    name: str


class RequestTask:
    """Its first model call opens the task. Leaving the block finishes that, or cancels it if the block raised."""

    def __init__(self, tasks: RequestTasks, memory: TaskMemory) -> None:
        self.id = memory.id
        self._tasks, self._memory = tasks, memory

    def __enter__(self) -> Self:
        self._outer = self._tasks._current.get()
        self._tasks._current.set(self._memory)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._tasks._current.set(self._outer)  # not `reset`, since a web framework may leave in another context
        self._memory.has_ended = True
        if sidecar := self._memory.sidecar:
            ending = (
                ("cancel_task", {"note": f"its request raised {failure.__name__}"}) if failure else ("finish_task", {})
            )
            sidecar.end_task_later(self._memory, *ending)
