"""An agent's reports to the detectors, and what becomes of a refusal or of no answer."""

import copy
import hashlib
import inspect
import json
import math
import time
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, Self

from outrider import _wire
from outrider._async.agent import AsyncAgent
from outrider._async.task import AsyncTask
from outrider._providers.exchange import Reply, ToolCall, ToolResult, text_of
from outrider._sync.agent import Agent
from outrider._sync.task import Task
from outrider._transport.methods import Fields
from outrider.adapters._shared.memory import AgentMemory, TaskMemory
from outrider.adapters._shared.options import Options, settings_of
from outrider.adapters._shared.requests import RequestAgent, RequestTasks
from outrider.adapters._shared.sidecar import memory_of, reason_of, sidecar_of
from outrider.adapters._shared.stop import stopped_by
from outrider.errors import InvalidCall, OutriderError, Refused, Unavailable
from outrider.models import Refusal
from outrider.v1.gateway_pb2 import KIND_CHAT, KIND_TOOL_CALL, KIND_TOOL_RESULT

AnyAgent = Agent | AsyncAgent | RequestAgent
AnyTask = Task | AsyncTask | RequestTasks

_LONGEST_TEXT = 32_000
_LONGEST_WORK = 8_000
_LONGEST_NAME = 200
_JUST_JUDGED_SECONDS = 0.1
_PAUSE_POLL_SECONDS = 0.5


def task_of(handle: AnyTask | AnyAgent) -> AnyTask:
    if not isinstance(handle, AnyTask | AnyAgent):
        raise TypeError(f"expected an Outrider task, such as sidecar.open_task(), not {type(handle).__name__}")
    return handle if isinstance(handle, AnyTask) else handle.task


def require_agent(handle: AnyAgent) -> AnyAgent:
    if not isinstance(handle, AnyAgent):
        raise TypeError(f'expected an Outrider agent, such as task.agent("coder"), not {type(handle).__name__}')
    if not handle.name:
        raise InvalidCall("an agent's name cannot be empty")
    return handle


def clipped(text: str, longest: int) -> str:
    """Valid Unicode of bounded length. The digest keeps texts apart that differ only in what is cut."""
    data = text.encode(errors="replace")
    if len(text) <= longest:
        return data.decode()
    half, text = longest // 2, data.decode()
    return f"{text[:half]} [{int.from_bytes(hashlib.sha256(data).digest()[:3])} cut] {text[-half:]}"


def name_of(text: str) -> str:
    return clipped(text.strip(), _LONGEST_NAME) or "unnamed"


class Reporter:
    suspends = False  # whether running out of budget suspends the task

    def __init__(self, task: AnyTask, name: str, options: Options) -> None:
        self.settings = settings_of(options)
        self.sidecar = sidecar_of(task._transport, self.settings.timeout)
        self.name = name
        self._task: RequestTasks | TaskMemory = (
            task if isinstance(task, RequestTasks) else memory_of(task._transport, task.id)
        )
        if self.settings.shadow and isinstance(self._task, TaskMemory) and "/" not in self._task.id:
            self._task.openings = [_wire.task_fields(self._task.id, {"shadow": True})]

    @classmethod
    def of_agent(cls, agent: AnyAgent, options: Options) -> Self:
        return cls(require_agent(agent).task, agent.name, options)

    @classmethod
    def of_team(cls, task: AnyTask | AnyAgent, options: Options) -> Self:
        """Its members are told apart by `named`."""
        return cls(task_of(task), task.name if isinstance(task, AnyAgent) else "team", options)

    def named(self, name: str) -> Self:
        member = copy.copy(self)
        member.name = name_of(name)
        return member

    def pinned(self, memory: TaskMemory | None = None) -> Self:
        """One that stays with the present task, in whatever context it is used later."""
        pinned = copy.copy(self)
        pinned._task = memory or self.memory
        return pinned

    @property
    def memory(self) -> TaskMemory:
        if isinstance(self._task, TaskMemory):
            return self._task
        memory = self._task._memory()
        if self.settings.shadow and memory.openings:
            memory.openings[0]["shadow"] = True
        return memory

    @property
    def caller(self) -> Fields:
        return {"task": self.memory.id, "agent": self.name}

    @property
    def own(self) -> AgentMemory:
        return self.memory.agents[self.name]

    def keep_work(self, text: str) -> None:
        if text.strip() and not (self.memory.stop and self.memory.stop.text in text):
            self.memory.work = text[:_LONGEST_WORK]

    def stop_unless_allowed(self, error: OutriderError) -> None:
        """The one place that decides whether a run goes on."""
        settings = self.settings
        if settings.shadow or (settings.on_unavailable == "allow" and not isinstance(error, Refused)):
            if not isinstance(error, Unavailable):  # an outage is logged when it begins
                cause = error.reason if isinstance(error, Refused) else error
                self.sidecar.complain(f"A call goes ahead without Outrider's leave: {cause}")
            return
        self.memory.stop = stopped = stopped_by(error, self.memory.work)
        self.sidecar.complain(f"Outrider stopped a run: {error}")
        if settings.on_stop:
            settings.on_stop(stopped)
        raise stopped from None

    async def say(self, to: str, text: str, news: Any, blocks: bool) -> None:
        """The framework carries the message itself."""
        await self._report(self._saying(to, text, news), blocks)

    async def say_aloud(self, after: str, text: str, news: Any, blocks: bool) -> None:
        """The agent chose no recipient, so it breaks no `talk` rule. Where one would refuse, it speaks to itself."""
        if after not in self.own.barred:
            if not await self._report(self._saying(after, text, news), blocks, excused="talk"):
                return
            self.own.barred.add(after)
        await self.say(self.name, text, news, blocks)

    def _news(self, before: int, news: Any) -> list[Fields]:
        """A new request is progress: it may rightly be met with the same call or message as the one before."""
        if not (request := text_of(news)) or (key := hash((before, request))) in self.own.news:
            return []
        self.own.news[key] = None
        return [self._fields(KIND_TOOL_RESULT, "prompt", request)]

    async def report_calls(self, calls: Sequence[ToolCall], news: Any, blocks: bool) -> None:
        await self._report(self._calling(calls, news), blocks)

    def reports_of(self, reply: Reply, news: Any) -> list[Fields]:
        """For the caller to send. It gives their outcomes to `heed`."""
        reports = self._calling(reply.calls, news) if reply.calls else []
        if reply.hands_to:
            reports += self._saying(reply.hands_to, reply.text or text_of(news) or "Over to you.", news)
        elif reply.text and not reply.calls and self.settings.talks_to:
            # The prompt is the other's message, which the detectors weigh themselves.
            reports += self._saying(self.settings.talks_to, reply.text, None)
        return reports

    def _calling(self, calls: Sequence[ToolCall], news: Any) -> list[Fields]:
        own, reports = self.own, self._news(KIND_TOOL_CALL, news)
        for call in calls:
            own.awaited[call.id] = call.name
            reports.append(self._fields(KIND_TOOL_CALL, call.name, _canonical(call.arguments), call.id))
        return reports

    async def report_results(self, results: Iterable[ToolResult], blocks: bool) -> None:
        await self._report(self.reports_of_results(results), blocks)

    def reports_of_results(self, results: Iterable[ToolResult]) -> list[Fields]:
        """`results` are newest first, and may go on into those that have been reported."""
        awaited, found = self.own.awaited, []
        for result in results if awaited else ():
            if (tool := awaited.pop(result.id, None)) is not None:
                found.append((tool, result))
            if not awaited:
                break
        reports = []
        for tool, result in reversed(found):
            self.keep_work(text := text_of(result.content))
            reports.append({**self._fields(KIND_TOOL_RESULT, tool, text, result.id), "failed": result.failed})
        return reports

    async def before_tool(self, call: ToolCall, blocks: bool) -> None:
        """A tool may run long after it was judged, as when a person has approved it, so the task is asked again."""
        if call.id:  # another process may have made the call
            self.own.awaited[call.id] = call.name
        if time.monotonic() - self.memory.metered_calls.get(call.id, -math.inf) < _JUST_JUDGED_SECONDS:
            return await self.require_caller()
        deadline = time.monotonic() + self.settings.wait
        while isinstance(outcome := await self._heartbeat("starts_work", blocks), OutriderError):
            if not (reason_of(outcome) == "paused" and await self.waits_out("paused", deadline)):
                return self.stop_unless_allowed(outcome)
            await self.sidecar.links[blocks].sleep(_PAUSE_POLL_SECONDS)
        return await self.require_caller()

    async def await_person(self, blocks: bool) -> None:
        self.memory.metered_calls.update(dict.fromkeys(self.memory.metered_calls, -math.inf))
        await self._heartbeat("awaits_person", blocks)

    async def _heartbeat(self, flag: str, blocks: bool) -> Any:
        (outcome,) = await self.sidecar.links[blocks].call_many(
            self.memory, [("heartbeat", {flag: True, **self.caller})]
        )
        return outcome

    async def waits_out(self, reason: str, deadline: float) -> bool:
        """Whether to go on waiting. A request whose caller may leave unnoticed does not wait through a pause."""
        memory = self.memory
        await self.require_caller()
        is_unattended = reason == "paused" and memory.is_request and not memory.is_gone
        return (
            reason in ("held", "paused") and time.monotonic() < deadline and not (self.settings.shadow or is_unattended)
        )

    async def require_caller(self) -> None:
        memory = self.memory
        is_gone = memory.has_ended or (memory.is_gone and memory.is_gone())
        if await is_gone if inspect.isawaitable(is_gone) else is_gone:
            self.stop_unless_allowed(Refused(Refusal("task_ended", "the request has ended, or its caller has gone")))

    def _fields(self, kind: int, to: str, text: str, call_id: str = "") -> Fields:
        # The tokens are in the model's own count, which is settled.
        content = {"to": name_of(to), "text": clipped(text, _LONGEST_TEXT), "call_id": clipped(call_id, _LONGEST_NAME)}
        return {"kind": kind, "tokens": 0, **content, **self.caller}

    def _saying(self, to: str, text: str, news: Any) -> list[Fields]:
        return [*self._news(KIND_CHAT, news), {**self._fields(KIND_CHAT, to, text), "verdict_only": True}]

    async def _report(self, reports: list[Fields], blocks: bool, excused: str = "") -> bool:
        return await self.heed(reports, await self.sidecar.links[blocks].report(self.memory, reports), blocks, excused)

    async def _outlast_pause(self, reports: list[Fields], outcomes: list[Any], blocks: bool) -> list[Any]:
        """A send cannot wait in the sidecar, so those that a pause refused are made again."""
        link, deadline = self.sidecar.links[blocks], time.monotonic() + self.settings.wait
        while any(map(_is_paused, outcomes)) and await self.waits_out("paused", deadline):
            await link.sleep(min(max(deadline - time.monotonic(), 0), _PAUSE_POLL_SECONDS))
            again = iter(await link.report(self.memory, list(compress(reports, map(_is_paused, outcomes)))))
            outcomes = [next(again) if _is_paused(outcome) else outcome for outcome in outcomes]
        return outcomes

    async def heed(self, reports: list[Fields], outcomes: list[Any], blocks: bool, excused: str = "") -> bool:
        """Returns whether a report was refused for the `excused` reason."""
        for outcome in await self._outlast_pause(reports, outcomes, blocks):
            if isinstance(outcome, OutriderError):
                self.stop_unless_allowed(outcome)
            elif outcome.allowed:
                if outcome.advice and not self.settings.shadow:
                    self.own.advice[tuple(str(warning.reason) for warning in outcome.warnings)] = outcome.advice
            elif (refused := _wire.refused(outcome.refusal)).reason == "too_large":  # the report is, not the message
                self.sidecar.complain("Outrider's detectors missed a message that is over limits.value_bytes")
            elif refused.reason == excused:
                return True
            else:
                self.stop_unless_allowed(refused)
        return False


def _is_paused(outcome: Any) -> bool:
    return reason_of(outcome) == "paused"


def _canonical(arguments: Any) -> str:
    """The same call reads the same, whatever the order of its arguments."""
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
        return json.dumps(parsed, ensure_ascii=False, sort_keys=True, default=str)
    except (TypeError, ValueError, RecursionError):
        return str(arguments)
