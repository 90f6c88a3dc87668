"""Judging one event: its files, its report to the detectors, and the mail that waits for its agent."""

import asyncio
import contextlib

from outrider import AccessDenied, AsyncClient, Refused, _wire
from outrider.v1.gateway_pb2 import KIND_PROMPT, KIND_TOOL_CALL, KIND_TOOL_RESULT
from outrider_server.coworkers import TEAM_TASK
from outrider_server.hook.event import Answer, Event
from outrider_server.hook.files import Files, Notes

_REPORTS = {"prompt": KIND_PROMPT, "before": KIND_TOOL_CALL, "after": KIND_TOOL_RESULT}
# These refuse the report alone. Any other refusal is a stop.
_UNJUDGED = ("too_large", "quota", "unknown_task", "task_ended")
_UNSEEN = "Outrider's loop detectors did not see this"
_MOST_MESSAGES = 4


class Guard:
    def __init__(self, client: AsyncClient, event: Event) -> None:
        self._client, self._event = client, event
        self._task = event.own_task
        self._notes = Notes(client, event)
        self._files = Files(client, event, self._notes)
        self._answer, self._advice = Answer(), list[str]()
        self._why_no_task = ""

    async def judge(self) -> Answer:
        event, files, answer = self._event, self._files, self._answer
        leases, memory = await asyncio.gather(files.keep_leases(), self._notes.get(f"agent {event.name}"))
        if event.kind in ("stop", "end", "other"):
            return answer
        known = memory.value if memory and isinstance(memory.value, dict) else {}
        since = known.get("since") or (memory.version if memory else await self._remember(0))
        if event.is_edit and event.kind == "before":
            answer.denial = await files.before_edit(leases, since) if event.files else ""
        elif not event.is_edit:
            await asyncio.gather(*map(files.note_read, event.files))
        elif any(await asyncio.gather(*map(files.note_edit, event.files))) and not event.failed:
            # An edit's result quotes the file, whose words could pass for an error. What it did is in the digests.
            event.text = f"Edited: {' '.join(event.files.values())}"
        self._advice += files.warnings
        if not answer.denial:
            await asyncio.gather(self._report(), self._fetch_mail())
        # Gemini CLI takes no advice before a tool, so that is kept until after it.
        advice = "\n".join(filter(None, (known.get("advice"), *self._advice)))
        answer.advice, kept = (advice, "") if event.takes_advice else ("", advice)
        if (kept, event.process) != (known.get("advice", ""), known.get("process", event.process)):
            await self._remember(since, kept)
        return answer

    async def _remember(self, since: int, advice: str = "") -> int:
        """`process` lets the agent's MCP server know this agent's leases for its own."""
        facts = {"since": since, "advice": advice, "process": self._event.process}
        return await self._notes.put(f"agent {self._event.name}", facts)

    async def _report(self) -> None:
        """Under `outrider run` the proxy reports every call, so the hook only asks whether the task may go on."""
        event, caller = self._event, {"task": self._task, "agent": self._event.name}
        calls = (
            []
            if event.run or "/" in self._task
            else [("open_task", {"name": self._task, "profile": "proxy", "revive": True})]
        )
        if event.kind in _REPORTS and not event.run:
            report = {"kind": _REPORTS[event.kind], "to": event.tool or event.name, "text": event.text, "tokens": 0}
            told = {"call_id": event.call, "failed": event.failed, "overheard": True, "verdict_only": True}
            calls.append(("send", {**caller, **report, **told}))
        elif event.kind == "before":
            calls.append(("heartbeat", {**caller, "starts_work": True}))
        for (name, _), outcome in zip(calls, await self._client._transport.call_many(calls), strict=True):
            if name == "open_task" and isinstance(outcome, AccessDenied):  # no matter if the task is open already
                self._why_no_task = f"the token may not open task {self._task!r}; give it `opens_tasks: true`"
            elif isinstance(outcome, Refused):
                self._heed(outcome.reason, str(outcome))
            elif isinstance(outcome, Exception):
                self._answer.warning = f"{_UNSEEN}: {outcome}"
            elif name == "send":
                verdict = _wire.verdict(outcome)
                if verdict.refusal:
                    self._heed(verdict.refusal.reason, verdict.refusal.message, verdict.advice)
                elif verdict.advice:
                    self._advice.append(f"[Outrider] {verdict.advice}")

    def _heed(self, reason: str, message: str, advice: str = "") -> None:
        event, answer = self._event, self._answer
        if reason == "unknown_task":
            message = self._why_no_task or message
        if reason in _UNJUDGED and not (reason == "task_ended" and event.kind == "before"):
            if event.kind == "before":  # once for a call, and not again for its result
                answer.warning = f"{_UNSEEN}: {message}"
            return
        text = f"Stopped by Outrider ({reason}): {message.rstrip('.')}. {advice}".strip()
        if event.kind == "prompt":  # the person is there to be told
            answer.warning = text
        elif event.kind == "before":
            answer.stop = answer.denial = text
        else:
            answer.stop = text
            self._advice.append(text)

    async def _fetch_mail(self) -> None:
        event = self._event
        names = {event.name, *([] if event.helper or event.agent else [event.process])}
        boxes = [(task, name) for task in {self._task, event.task or TEAM_TASK} for name in names]
        for messages in await asyncio.gather(*(self._receive(*box) for box in boxes if event.takes_advice)):
            self._advice += messages

    async def _receive(self, task: str, name: str) -> list[str]:
        found = []
        with contextlib.suppress(Refused, AccessDenied):  # the task may not exist, or the token not cover the name
            messages = await self._client.task(task).agent(name).receive(max_messages=_MOST_MESSAGES)
            await asyncio.gather(*(message.ack() for message in messages))
            for message in messages:
                found.append(f"[Outrider] Mail from {message.sender!r}: {message.text}")
        return found
