"""The one agent that a connection stands for, and its tools beside those for the board."""

import asyncio
import contextlib
import os
import re
from dataclasses import asdict
from typing import Any

from outrider import AccessDenied, AsyncAgent, AsyncClient, OutriderError
from outrider.adapters._shared.board import HOOK_NOTES, ToolBoard, as_json
from outrider.models import Amounts
from outrider_core.units import money
from outrider_server.coworkers import TEAM_TASK, name_of_process

LEASE_SECONDS = 30.0
LONGEST_WAIT = 25  # the agent programs give a tool a minute or more
_HAS_HOOKS = re.compile("claude|codex|gemini", re.IGNORECASE)


class Desk:
    def __init__(self, client: AsyncClient, program: str, name: str, task: str, run: str) -> None:
        """`program` is what the MCP client calls itself, and `run` is the task of any `outrider run` around it."""
        own = f"{re.sub(r'[^A-Za-z0-9]+', '-', program)[:40] or 'agent'}-{os.getpid()}"
        self._process = name_of_process(os.getppid()) if _HAS_HOOKS.search(program) else ""
        self.name = name or self._process or own
        self.client, self._agent = client, client.task(task or TEAM_TASK).agent(self.name)
        self.run = run
        # Given a name, it shares that with its hook, which knows its own leases by their having a task.
        self.board = ToolBoard(
            client._transport, "", self.name, self._agent._caller["handle"], "" if name else run or task
        )
        self.board.lease_seconds = LEASE_SECONDS

    async def take_over_from_hook(self, key: str, is_prefix: bool) -> None:
        """Frees the files that this agent's own edits have leased, if nothing else keeps it from locking `key`."""
        if not self._process:
            return
        leases = [it for it in await self.board.locks() if it.key == key or (is_prefix and it.key.startswith(key))]
        for holder, task in {(it.holder, it.holder_task) for it in leases}:
            is_sub_agent = "+" in holder.removeprefix(self.name)
            note = await self.board.get(f"{HOOK_NOTES}agent {holder}") if task and not is_sub_agent else None
            if not (note and isinstance(note.value, dict) and note.value.get("process") == self._process):
                return
        await self._on_each("release_lock", {it.key: it.token for it in leases})

    async def in_its_task(self) -> AsyncAgent:
        if "/" not in (task := self._agent.task.id):
            with contextlib.suppress(AccessDenied):  # an agent's token may still use a task that is open
                await self.client._transport.call("open_task", {"name": task, "profile": "proxy", "revive": True})
        return self._agent

    async def renew_locks(self) -> None:
        """Until cancelled. A lock that is lost keeps its token, so that the next write is refused and says so."""
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            await self._on_each("renew_lock", self.board._tokens)

    async def release_locks(self) -> None:
        await self._on_each("release_lock", self.board._tokens)

    async def _on_each(self, method: str, tokens: dict[str, int]) -> None:
        calls = [(method, {"key": key, "token": token, "agent": self.name}) for key, token in tokens.items()]
        with contextlib.suppress(OutriderError):
            await self.client._transport.call_many(calls)


async def mail_send(desk: Desk, to: str, text: str) -> str:
    """Send a message to another agent, by the name that a lock or an earlier message gives."""
    verdict = await (await desk.in_its_task()).send(to, text, tokens=0)
    if verdict.refusal:
        return as_json({"error": f"Not sent: {verdict.refusal.message}", "advice": verdict.advice})
    notes = [verdict.advice, *(warning.message for warning in verdict.warnings)]
    return as_json({"sent_to": to, "you": desk.name, "notes": list(filter(None, notes))})


async def mail_receive(desk: Desk, wait_seconds: int = 0) -> str:
    """Take the messages that other agents have sent you, each only once. If there is none, wait up to 25 seconds."""
    messages = await (await desk.in_its_task()).receive(wait=max(min(wait_seconds, LONGEST_WAIT), 0), max_messages=20)
    await asyncio.gather(*(message.ack() for message in messages))
    return as_json({"you": desk.name, "messages": [{"from": it.sender, "text": it.text} for it in messages]})


async def budget_left(desk: Desk) -> str:
    """See what your task has spent, and what is left of its budget. What is not listed as left has no limit."""
    task = desk.client.task(desk.run) if desk.run else (await desk.in_its_task()).task
    status = await task.status()

    def shown(amounts: Amounts) -> dict[str, Any]:
        given = {name: amount for name, amount in asdict(amounts).items() if amount is not None}
        if "cost_micros" in given:
            given["cost"] = money(given.pop("cost_micros"), status.currency)
        if "time" in given:
            given["seconds"] = round(given.pop("time"))
        return given

    return as_json(
        {"task": status.id, "state": status.state, "spent": shown(status.spent), "left": shown(status.remaining)}
    )
