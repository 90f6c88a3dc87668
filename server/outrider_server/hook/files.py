"""An agent's leases on files, and whether it has seen other agents' edits.

The space's board has the last edit of each file, and what each agent last saw of it. Versions on one board rise
together, so comparing two of them tells which came first.
"""

import asyncio
import contextlib
from typing import Any

from outrider import AsyncClient, InvalidCall, Locked, Refused
from outrider.models import Entry, Lease
from outrider_server.hook.event import Event

LEASE_SECONDS = 120.0
KEPT_SECONDS = 7 * 86_400.0


class Files:
    def __init__(self, client: AsyncClient, event: Event, task: str) -> None:
        self._client, self._event = client, event
        self._caller = {"agent": event.name, "agent_task": task}
        self.board = client.task(task).agent(event.name).space_board

    async def keep_leases(self) -> list[Lease]:
        """Renews this agent's leases, or ends them with its turn. Returns all that the board had."""
        event, leases = self._event, await self._client.board.locks()
        is_over = event.kind in ("stop", "end")
        own = (
            lease
            for lease in leases
            if lease.holder == event.name or (event.kind == "end" and lease.holder.startswith(f"{event.name}+"))
        )
        calls = [("release_lock" if is_over else "renew_lock", _claim(lease)) for lease in own]
        await self._client._transport.call_many(calls)  # one that has just lapsed is refused, which is no matter
        return leases

    async def before_edit(self, leases: list[Lease], since: int) -> str:
        """Returns why the edit is denied, or else nothing, with its files leased. `since` is when the agent began."""
        if denial := await self._lease(leases):
            return denial
        changed = filter(None, await asyncio.gather(*(self._look(key, since) for key in self._event.files)))
        if stale := "; ".join(changed):
            return f"{stale}. Read it again, and then make your edit on what it holds now."
        return ""

    async def _lease(self, leases: list[Lease]) -> str:
        event = self._event
        own = [it for it in leases if it.holder in (event.name, event.process)]
        wanted = [key for key in event.files if not any(_covers(lease, key) for lease in own)]
        # A sub-agent works for its parent, which waits for it and so would never let go.
        handed_down = [it for it in leases if event.helper and it.holder == event.main_name and it.key in wanted]
        await self._client._transport.call_many([("release_lock", _claim(lease)) for lease in handed_down])
        if not wanted:
            return ""
        try:
            fields = {"key": wanted[0], "more_keys": wanted[1:], "ttl_seconds": self._ttl(), **self._caller}
            await self._client._transport.call("acquire_lock", fields)
        except Locked as locked:
            if locked.holder == event.name:  # a parallel call of its own has just taken one
                return await self._lease(await self._client.board.locks())
            return (
                f"Another agent is editing this: {locked}. Work on something else and try again later, or write to "
                "that agent. Do not change the file through the shell."
            )
        return ""

    def _ttl(self) -> float:
        try:
            return float(self._event.lease or LEASE_SECONDS)
        except ValueError:
            raise InvalidCall(f"OUTRIDER_LEASE must be a number of seconds, not {self._event.lease!r}") from None

    async def _look(self, key: str, since: int) -> str:
        """Says who has changed a file unseen. From now on the agent counts as having seen it, so it is told once."""
        edit, seen = await asyncio.gather(self.board.get(f"edited {key}"), self.board.get(self._seen(key)))
        await self._note_seen(key)
        if edit is None or edit.writer == self._event.name or edit.version < (_seen_at(seen) if seen else since):
            return ""
        is_as_seen = seen is not None and _field(seen, "digest") == self._event.files[key]
        return "" if is_as_seen else f"{edit.writer!r} has changed {key} since you last saw it"

    async def note_read(self, key: str) -> None:
        """A read counts from before it began, since an edit that lands meanwhile may have been missed."""
        began = await self.board.get(self._seen(key)) if self._event.kind == "after" else None
        if began and _field(began, "is_reading"):
            await self._put(self._seen(key), {"digest": _field(began, "digest"), "at": began.version})
        elif not self._event.failed:
            await self._note_seen(key, is_reading=self._event.kind == "before")

    async def note_edit(self, key: str) -> bool:
        """Returns whether the edit changed the file."""
        before = await self.board.get(self._seen(key))
        if is_changed := before is None or _field(before, "digest") != self._event.files[key]:
            await asyncio.gather(self._put(f"edited {key}", None), self._note_seen(key))
        return is_changed

    def _seen(self, key: str) -> str:
        return f"seen by {self._event.name} {key}"

    async def _note_seen(self, key: str, **facts: bool) -> None:
        await self._put(self._seen(key), {"digest": self._event.files[key], **facts})

    async def _put(self, key: str, value: Any) -> None:
        with contextlib.suppress(Refused):  # a full space must not take the leases' protection with it
            await self.board.put(key, value, overwrite=True, ttl=KEPT_SECONDS)


def _claim(lease: Lease) -> dict[str, Any]:
    return {"key": lease.key, "token": lease.token, "agent": lease.holder}


def _covers(lease: Lease, key: str) -> bool:
    return key.startswith(lease.key) if lease.prefix else key == lease.key


def _field(entry: Entry, name: str) -> Any:
    return entry.value.get(name) if isinstance(entry.value, dict) else None


def _seen_at(entry: Entry) -> int:
    return int(_field(entry, "at") or entry.version)
