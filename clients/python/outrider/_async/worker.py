"""Workers: claim steps, keep their leases while a handler runs, and report how it went."""

import contextlib
import json
import logging
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from outrider import _wire
from outrider._async.agent import AsyncAgent
from outrider._async.renewal import Renewal
from outrider._async.task import AsyncTask
from outrider._background.aio import Flag, Job, invoke, sleep
from outrider._transport.aio import Transport
from outrider._transport.methods import Fields
from outrider.errors import InvalidCall, OutriderError, Refused, Unavailable
from outrider.v1 import workflows_pb2 as pb

log = logging.getLogger("outrider")

# Short, because stopping lets the claim in flight end by itself: cancelling it could lose a step just leased.
_CLAIM_SECONDS = 1.0
# How many of the large payloads that `for_each` branches share are kept, so that each is sent only once.
_KEPT_PAYLOADS = 16


class Done(NamedTuple):
    result_json: str
    stage: str


class AsyncStep(AsyncAgent):
    """One attempt at a step. It is also its agent's handle in the task, so it has `board`, `reserve` and the rest."""

    def __init__(self, transport: Transport, agent: str, message: pb.Step, payload_json: str) -> None:
        super().__init__(AsyncTask(transport, message.task), agent)
        self._payload_json = payload_json
        self.item: Any = json.loads(message.item_json or "null")
        self.attempt = message.attempt
        self.stage = message.stage
        self.next = tuple(message.next)
        self.guidance = message.guidance
        # The lease has gone to another attempt, so this one's result will be refused.
        self.lost = False

    @cached_property
    def payload(self) -> dict[str, Any]:
        """This attempt's own copy. Only what is passed to `done` reaches the task."""
        payload: dict[str, Any] = json.loads(self._payload_json)
        return payload

    def done(self, result: Any = None, *, stage: str = "") -> Done:
        """What a handler returns. `stage` names the stage reached, where the rule leaves a choice."""
        return Done("" if result is None else _wire.to_json(result), stage)


Handler = Callable[[AsyncStep], Any]


class AsyncWorker:
    """One replica of one agent."""

    def __init__(self, transport: Transport, agent: str, handler: Handler, concurrency: int) -> None:
        self._transport = transport
        self._agent = agent
        self._handler = handler
        self._concurrency = concurrency
        self._handle = os.urandom(8).hex()
        self._running: dict[int, Job] = {}
        self._busy: set[int] = set()
        self._slot_freed = Flag()
        self._payloads: dict[str, str] = {}
        self._had_work = False

    async def run(self, draining: Flag) -> None:
        """Returns once `draining` is set and the steps in hand are finished. If cancelled, it hands them back."""
        claiming = Job(self._keep_claiming, draining)
        try:
            await draining.wait()
            await self._wind_down(claiming)
        except BaseException:
            draining.set()
            await sleep(0)  # an attempt that is cancelled before it has begun could not hand its step back
            for job in list(self._running.values()):
                job.cancel()
            await self._wind_down(claiming)
            raise

    async def _wind_down(self, claiming: Job) -> None:
        self._slot_freed.set()
        try:
            await claiming.join(2 * _CLAIM_SECONDS)  # any longer, and the sidecar is down
        finally:
            claiming.cancel()
            for job in list(self._running.values()):
                await job.join()

    async def _keep_claiming(self, draining: Flag) -> None:
        try:
            while not (draining.is_set() or self._transport.closed):
                self._slot_freed.clear()
                if (free := self._concurrency - len(self._busy)) > 0:
                    await self._claim(free, draining)
                else:
                    await self._slot_freed.wait(_CLAIM_SECONDS)
                self._running = {token: job for token, job in self._running.items() if token in self._busy}
        finally:
            draining.set()

    async def _claim(self, most: int, draining: Flag) -> None:
        known = list(self._payloads)
        fields = {"agent": self._agent, "handle": self._handle, "max_steps": most, "known_payloads": known}
        # A claim that does not wait shares a batch with the client's other calls, which is far cheaper.
        wait, self._had_work = 0 if self._had_work else _CLAIM_SECONDS, False
        try:
            response = await self._transport.call("claim_steps", fields, wait)
        except (Unavailable, Refused) as error:
            if not (isinstance(error, Refused) and error.reason == "paused"):
                log.warning("worker %r cannot claim steps, and will try again: %s", self._agent, error)
                await draining.wait(_CLAIM_SECONDS)
            return
        self._had_work = bool(response.steps)
        for message in response.steps:
            self._busy.add(message.token)
            self._running[message.token] = Job(self._attempt, message, self._payload_of(message), draining.is_set())
        for key in list(self._payloads)[:-_KEPT_PAYLOADS]:
            del self._payloads[key]

    def _payload_of(self, message: pb.Step) -> str:
        if not (key := message.payload_key):
            return message.payload_json
        self._payloads[key] = payload_json = self._payloads.pop(key, "") or message.payload_json
        return payload_json

    async def _attempt(self, message: pb.Step, payload_json: str, came_too_late: bool) -> None:
        attempt = {"task": message.task, "agent": self._agent, "step": message.id, "token": message.token}
        if came_too_late:
            await self._hand_back(attempt)
            return
        step = AsyncStep(self._transport, self._agent, message, payload_json)
        outcomes: list[Done | str] = []
        handling = Job(self._handle_step, step, outcomes)

        def on_lost() -> None:
            step.lost = True
            handling.cancel()

        renewal = Renewal(self._transport, "renew_step", attempt, message.lease_seconds, on_lost)
        try:
            await handling.join()
            if not step.lost:
                await self._report(attempt, outcomes[0] if outcomes else "the handler was cancelled")
        except BaseException:
            handling.cancel()
            # The handler cleans up before another replica can be given its step.
            await handling.join(_CLAIM_SECONDS)
            await self._hand_back(attempt)
            raise
        finally:
            renewal.stop()
            self._busy.discard(message.token)
            self._slot_freed.set()

    async def _handle_step(self, step: AsyncStep, outcomes: list[Done | str]) -> None:
        try:
            returned = await invoke(self._handler, step)
            if not isinstance(returned, Done):
                returned = f"the handler must return step.done(...), not {type(returned).__name__}"
                if not step.lost:
                    log.warning("worker %r failed on task %r: %s", self._agent, step.task.id, returned)
            outcomes.append(returned)
        except Exception as error:
            log.warning("worker %r failed on task %r", self._agent, step.task.id, exc_info=True)
            outcomes.append(f"{type(error).__name__}: {error}"[:2000].encode(errors="replace").decode())

    async def _report(self, attempt: Fields, outcome: Done | str) -> None:
        while not self._transport.closed:
            try:
                if isinstance(outcome, Done):
                    await self._transport.call("complete_step", {**attempt, **outcome._asdict()})
                else:
                    await self._transport.call("fail_step", {**attempt, "error": outcome})
                return
            except Unavailable:
                continue  # the token makes a second try harmless
            except (Refused, InvalidCall) as error:
                if isinstance(outcome, str) or (isinstance(error, Refused) and error.reason == "stale_step"):
                    return
                log.warning("worker %r had its result for task %r refused: %s", self._agent, attempt["task"], error)
                outcome = str(error)
            except OutriderError as error:
                log.warning("worker %r could not report on task %r: %s", self._agent, attempt["task"], error)
                return

    async def _hand_back(self, attempt: Fields) -> None:
        """Worth a moment, but not the whole deadline: the lease would run out by itself."""

        async def tell() -> None:
            with contextlib.suppress(OutriderError):
                await self._transport.call("fail_step", {**attempt, "hand_back": True})

        job = Job(tell)
        await job.join(_CLAIM_SECONDS)
        job.cancel()
