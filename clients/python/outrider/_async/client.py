import os
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self, TypeVar, Unpack

from outrider import DEFAULT_ADDRESS, _wire
from outrider._async.board import AsyncBoard
from outrider._async.escalation import AsyncApproval, AsyncEscalation
from outrider._async.task import AsyncTask
from outrider._async.worker import AsyncWorker, Handler
from outrider._background.aio import Flag, Job, on_sigterm
from outrider._transport.aio import Transport
from outrider._transport.channel import Connector
from outrider._transport.endpoint import Endpoint, File
from outrider._wire import TaskOptions
from outrider.errors import InvalidCall
from outrider.models import Concern, State, TaskStatus, UsageRow

AnyHandler = TypeVar("AnyHandler", bound=Handler)


class AsyncClient:
    """A connection to one space of a sidecar, at `host:port` or `unix:PATH` (by default, $OUTRIDER_ADDRESS).

    Calls are retried safely for `timeout` seconds, plus any `wait`, and then raise `Unavailable`.
    The token and the TLS options default to $OUTRIDER_TOKEN, $OUTRIDER_TLS, $OUTRIDER_TLS_CA and so on.
    """

    board: AsyncBoard

    def __init__(
        self,
        address: str | None = None,
        space: str = "default",
        *,
        timeout: float = 30.0,
        token: str | None = None,
        tls: bool | None = None,
        tls_ca: File | None = None,
        client_cert: File | None = None,
        client_key: File | None = None,
    ) -> None:
        address = address or os.environ.get("OUTRIDER_ADDRESS") or DEFAULT_ADDRESS
        self._attach(Endpoint(address, token, tls, tls_ca, client_cert, client_key), space, timeout)

    @classmethod
    def _over(cls, connector: Connector, space: str = "default", timeout: float = 30.0) -> Self:
        """A client on any kind of channel, such as the one inside the sidecar."""
        client = cls.__new__(cls)
        client._attach(connector, space, timeout)
        return client

    def _attach(self, connector: Connector, space: str, timeout: float) -> None:
        self._transport = Transport(connector, space, _wire.positive("timeout", timeout))
        self._handlers: list[tuple[str, Handler, int]] = []
        self._draining = Flag()
        self.board = AsyncBoard(self._transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    def task(self, id: str) -> AsyncTask:
        """A handle on a task that has been opened. It makes no call."""
        return AsyncTask(self._transport, id)

    async def open_task(self, id: str = "", **options: Unpack[TaskOptions]) -> AsyncTask:
        """Limits that are not given come from the profile. Opening a task again changes nothing."""
        return self.task((await self._transport.call("open_task", _wire.task_fields(id, options))).id)

    async def tasks(
        self,
        *,
        state: State | None = None,
        labels: Mapping[str, str] | None = None,
        since: float = 0,
        until: float = 0,
        under: str = "",
    ) -> AsyncIterator[TaskStatus]:
        """Root tasks, archived ones too, or the descendants of the task `under`. Newest first."""
        fields: dict[str, Any] = {
            "task": under,
            "state": state and f"TASK_STATE_{state.upper()}",
            "labels": labels,
            "since": since,
            "until": until,
        }
        while True:
            response = await self._transport.call("list_tasks", fields)
            for status in response.tasks:
                yield _wire.status(status)
            if not response.next_page_token:
                return
            fields["page_token"] = response.next_page_token

    async def escalations(self, *, wait: float = 0, arbiter: str = "") -> list[AsyncEscalation]:
        """Open escalations, oldest first. An `arbiter` gets only its own, and decides them within its allowance."""
        return [AsyncEscalation(self._transport, it, arbiter) for it in await self._questions({"agent": arbiter}, wait)]

    async def approvals(self, *, wait: float = 0) -> list[AsyncApproval]:
        """The questions that workflows are asking people, oldest first. They are not among the `escalations`."""
        return [AsyncApproval(self._transport, it) for it in await self._questions({"approvals": True}, wait)]

    async def _questions(self, fields: dict[str, Any], wait: float) -> list[Any]:
        found: list[Any] = []
        while True:
            after = {"after_id": found[-1].id if found else 0}
            response = await self._transport.call("list_escalations", fields | after, 0 if found else wait)
            found += response.escalations
            if not response.more:
                return found

    async def pause(self, agent: str = "", *, note: str = "", labels: Mapping[str, str] | None = None) -> None:
        """Holds the space, one agent, or the tasks with `labels`: nothing new is reserved, sent or claimed."""
        chosen = None if labels is None else _wire.some_labels(labels)
        await self._transport.call("pause", {"agent": agent, "note": note, "labels": chosen})

    async def unpause(self, agent: str = "", *, labels: Mapping[str, str] | None = None) -> bool:
        """Returns whether it was paused."""
        chosen = None if labels is None else _wire.some_labels(labels)
        return bool((await self._transport.call("unpause", {"agent": agent, "labels": chosen})).was_paused)

    async def cancel(self, note: str = "", *, labels: Mapping[str, str]) -> int:
        """Cancels every unfinished root task that has all these labels, and returns how many."""
        fields = {"labels": _wire.some_labels(labels), "note": note}
        return int((await self._transport.call_alone("cancel_task", fields)).count)

    async def purge(self, *, labels: Mapping[str, str], remove_labels: bool = False) -> tuple[int, int]:
        """Purges every finished root task that has all these labels. Returns how many, and how many are unfinished."""
        fields = {"labels": _wire.some_labels(labels), "remove_labels": remove_labels}
        response = await self._transport.call_alone("purge_task", fields)
        return response.count, response.unfinished

    async def delete_space(self, *, force: bool = False) -> bool:
        """Deletes all that this client's space holds, and returns whether there was such a space."""
        return bool((await self._transport.call("delete_space", {"force": force})).deleted)

    async def spaces(self) -> list[str]:
        """The names of all spaces that the token covers. This and the next two need a monitor or a supervisor."""
        names: list[str] = []
        while True:
            response = await self._transport.call("get_status", {"after_space": names[-1] if names else ""})
            names += (space.name for space in response.spaces)
            if not response.more:
                return names

    async def overview(self) -> list[Concern]:
        """What is stuck, held or nearly used up, in all spaces, the gravest kind first."""
        response = await self._transport.call("get_status", {"with_concerns": True})
        return [_wire.plain(Concern, concern) for concern in response.concerns]

    async def usage(self, *by: str, since: float = 0, until: float = 0, space: str = "") -> list[UsageRow]:
        """What all spaces spent, the most first, by any of "space", "model", "agent", "day" and "label:NAME"."""
        rows: list[UsageRow] = []
        while True:
            fields = {"by": by, "since": since, "until": until, "space": space, "offset": len(rows)}
            response = await self._transport.call("get_usage", fields)
            for row in response.rows:
                rows.append(
                    UsageRow(dict(zip(by, row.values, strict=True)), row.tokens, row.cost_micros, response.currency)
                )
            if not response.more:
                return rows

    async def start(
        self,
        workflow: str = "default",
        *,
        id: str = "",
        payload: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> AsyncTask:
        """Starts a workflow. With an `id`, starting it again changes nothing."""
        payload_json = "" if payload is None else _wire.to_json(payload)
        fields = {"workflow": workflow, "id": id, "payload_json": payload_json, "labels": labels}
        return self.task((await self._transport.call("start_workflow", fields)).id)

    def worker(self, agent: str, *, concurrency: int = 1) -> Callable[[AnyHandler], AnyHandler]:
        """Registers a handler for an agent's steps. It returns `step.done(...)`; raising fails the attempt."""
        if not isinstance(agent, str) or not agent or concurrency < 1:
            raise InvalidCall('use it as @sidecar.worker("name"), with a concurrency of at least 1')

        def register(handler: AnyHandler) -> AnyHandler:
            self._handlers.append((agent, handler, concurrency))
            return handler

        return register

    async def run_workers(self) -> None:
        """Runs the registered handlers, through restarts of the sidecar, until cancelled or drained."""
        if not self._handlers:
            raise InvalidCall("there are no workers to run; register one with @sidecar.worker")
        draining = self._draining
        with on_sigterm(draining.set):
            jobs = [Job(AsyncWorker(self._transport, *handler).run, draining) for handler in self._handlers]
            try:
                for job in jobs:
                    await job.join()
            finally:
                draining.set()
                self._draining = Flag()
                for job in jobs:
                    job.cancel()
                for job in jobs:
                    await job.join()

    def drain(self) -> None:
        """As SIGTERM does: `run_workers` claims no more steps, finishes those in hand, and returns."""
        self._draining.set()
