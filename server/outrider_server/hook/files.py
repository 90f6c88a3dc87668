"""An agent's leases on files, and whether it has seen other agents' edits.

The space's board has the last edit of each file, and what each agent last saw of it. Versions on one board rise
together, so comparing two of them tells which came first.
"""

import asyncio
from typing import Any

from outrider import AsyncClient, InvalidCall, Locked, Refused
from outrider.adapters._shared.board import HOOK_NOTES
from outrider.models import Entry, Lease
from outrider_server.hook.event import Event

LEASE_SECONDS = 120.0
_KEPT_SECONDS = 7 * 86_400.0
_LONGEST_READ_SECONDS = 3600.0
_TRIES = 3


class Notes:
    """What the hook remembers between events, on the space's board."""

    def __init__(self, client: AsyncClient, event: Event) -> None:
        self._board = client.task(event.own_task).agent(event.name).space_board

    async def get(self, key: str) -> Entry | None:
        return await self._board.get(HOOK_NOTES + key)

    async def put(self, key: str, value: Any, ttl: float = _KEPT_SECONDS) -> int:
        """Returns the version, or 0 if the note was refused: a full space must not stop the leases from working."""
        try:
            return (await self._board.put(HOOK_NOTES + key, value, overwrite=True, ttl=ttl)).version
        except Refused:
            return 0


class Files:
    def __init__(self, client: AsyncClient, event: Event, notes: Notes) -> None:
        self._client, self._event, self._notes = client, event, notes
        self.warnings: list[str] = []  # for the model

    async def keep_leases(self) -> list[Lease]:
        """Renews this agent's leases, or ends them with its turn. Returns all that the board had."""
        event, leases = self._event, await self._client.board.locks()
        own = [it for it in leases if self._is_of(event.name, it, with_helpers=event.kind == "end")]
        await self._on_each("release_lock" if event.kind in ("stop", "end") else "renew_lock", own)
        return leases

    def _is_of(self, name: str, lease: Lease, with_helpers: bool = False) -> bool:
        """The task tells the hook's leases from those of another session, or of the MCP server, with the same name."""
        is_named = lease.holder == name or (with_helpers and lease.holder.startswith(f"{name}+"))
        return is_named and lease.holder_task == self._event.own_task

    def _is_by_tool(self, lease: Lease) -> bool:
        """Whether the agent's program took it through its MCP server."""
        event = self._event
        return lease.holder == event.process or (lease.holder == event.main_name and not lease.holder_task)

    async def _on_each(self, method: str, leases: list[Lease]) -> None:
        """A lease that has just lapsed is refused, which does no harm."""
        claims = [{"key": it.key, "token": it.token, "agent": it.holder} for it in leases]
        await self._client._transport.call_many([(method, claim) for claim in claims])

    async def before_edit(self, leases: list[Lease], since: int) -> str:
        """Returns why the edit is denied, or else nothing, with its files leased. `since` is when the agent began."""
        if denial := await self._lease(leases):
            return denial
        changed = filter(None, await asyncio.gather(*(self._look(key, since) for key in self._event.files)))
        if stale := "; ".join(changed):
            return f"{stale}. Read it again, and then make your edit on what it holds now."
        return ""

    async def _lease(self, leases: list[Lease], tries: int = _TRIES) -> str:
        event = self._event
        own = [it for it in leases if self._is_of(event.name, it) or self._is_by_tool(it)]
        wanted = [key for key in event.files if not any(_covers(lease, key) for lease in own)]
        # A sub-agent works for its parent, which waits for it and so would never let go.
        handed_down = [it for it in leases if event.helper and self._is_of(event.main_name, it) and it.key in wanted]
        await self._on_each("release_lock", handed_down)
        if not wanted:
            return ""
        try:
            fields = {"key": wanted[0], "more_keys": wanted[1:], "ttl_seconds": self._ttl()}
            caller = {"agent": event.name, "agent_task": event.own_task}
            await self._client._transport.call("acquire_lock", fields | caller)
        except Locked as locked:
            if locked.holder == event.name and tries > 1:  # a parallel call of its own may have just taken one
                return await self._lease(await self._client.board.locks(), tries - 1)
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
        edit, seen = await self._edit_and_sight(key)
        await self._note_seen(key)
        if edit is None or edit.writer == self._event.name or edit.version < (_seen_at(seen) if seen else since):
            return ""
        is_as_seen = seen is not None and _field(seen, "digest") == self._event.files[key]
        return "" if is_as_seen else f"{edit.writer!r} has changed {key} since you last saw it"

    async def note_read(self, key: str) -> None:
        """A read that succeeds counts from before it began, since it may have missed an edit that landed meanwhile."""
        event, reading = self._event, f"reading by {self._event.name} {key}"
        if event.kind == "before":
            await self._notes.put(reading, event.files[key], _LONGEST_READ_SECONDS)
        elif not event.failed:
            began = await self._notes.get(reading)
            seen = {"digest": began.value, "at": began.version} if began else {"digest": event.files[key]}
            await self._notes.put(self._seen(key), seen)

    async def note_edit(self, key: str) -> bool:
        """Returns whether the edit changed the file."""
        edit, seen = await self._edit_and_sight(key)
        if seen and _field(seen, "digest") == self._event.files[key]:
            return False
        if seen and edit and edit.writer != self._event.name and edit.version > seen.version:
            if self._event.failed:  # the change is the other agent's, and this one has yet to see it
                return False
            self.warnings.append(
                f"[Outrider] Your lease had lapsed, and {edit.writer!r} changed {key} while your edit waited. "
                "Check that you have not undone that change."
            )
        await asyncio.gather(self._notes.put(f"edited {key}", None), self._note_seen(key))
        return True

    async def _edit_and_sight(self, key: str) -> tuple[Entry | None, Entry | None]:
        """The notes of the file's last edit, and of what this agent last saw of it."""
        return await asyncio.gather(self._notes.get(f"edited {key}"), self._notes.get(self._seen(key)))

    def _seen(self, key: str) -> str:
        return f"seen by {self._event.name} {key}"

    async def _note_seen(self, key: str) -> None:
        await self._notes.put(self._seen(key), {"digest": self._event.files[key]})


def _covers(lease: Lease, key: str) -> bool:
    return key.startswith(lease.key) if lease.prefix else key == lease.key


def _field(entry: Entry, name: str) -> Any:
    return entry.value.get(name) if isinstance(entry.value, dict) else None


def _seen_at(entry: Entry) -> int:
    return int(_field(entry, "at") or entry.version)
