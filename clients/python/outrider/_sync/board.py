# Generated from _async/board.py by `make proto`.
"""Boards, and locks on their keys."""

import builtins
import contextlib
import copy
import time
from collections.abc import Iterator, Callable, Iterable, Mapping
from typing import Any, Self, cast

from outrider import _wire
from outrider._sync.renewal import Renewal
from outrider._transport.blocking import Transport
from outrider._transport.methods import Fields
from outrider.errors import Conflict, InvalidCall, Locked, OutriderError, Refused
from outrider.models import Entry, Lease, Listing, Put

# After this many lost races, `update` queues on the key's lock, since racing on a hot key wastes most attempts.
_RACES = 2
_POLL_SECONDS = 30.0

Keys = str | Iterable[str]


class Board:
    """Versioned keys holding bytes, or anything that JSON can."""

    def __init__(
        self, transport: Transport, task: str = "", agent: str = "", handle: str = "", agent_task: str = ""
    ) -> None:
        self._transport = transport
        self._task = task
        self._agent = agent
        self._caller = {name: value for name, value in (("task", task), ("agent", agent), ("handle", handle)) if value}
        self._writer = {**self._caller, "agent_task": agent_task} if agent_task else self._caller
        self._tokens: dict[str, int] = {}

    def _writing(self, fields: Fields, if_version: int | None, overwrite: bool, request_id: str | None) -> Fields:
        if if_version is not None:
            if overwrite:
                raise InvalidCall("give if_version or overwrite, not both")
            fields["if_version"] = if_version
        elif overwrite:
            fields["overwrite"] = True
        if request_id is not None:
            fields["request_id"] = request_id
        if self._tokens:
            fields["fences"] = [{"key": key, "token": token} for key, token in self._tokens.copy().items()]
        fields.update(self._writer)
        return fields

    def get(self, key: str) -> Entry | None:
        response = self._transport.call("get", {"key": key, **self._caller})
        return _wire.entry(response.entry) if response.HasField("entry") else None

    def put(
        self,
        key: str,
        value: Any,
        *,
        if_version: int | None = None,
        overwrite: bool = False,
        ttl: float | None = None,
        request_id: str | None = None,
    ) -> Entry:
        """With neither `if_version` nor `overwrite`, only creates. Raises `Conflict` or `Locked`."""
        fields = self._put_fields(key, value, if_version, overwrite, ttl, request_id)
        response = self._transport.call("put", fields)
        return Entry(key, value, response.version, self._agent, response.written_at, ttl)

    def put_many(self, puts: Iterable[Put]) -> builtins.list[Entry | Refused]:
        """Many writes at little more than the cost of one, in no set order. Each gives its entry or its refusal."""
        puts = builtins.list(puts)
        calls = [("put", self._put_fields(*put, None)) for put in puts]
        found: builtins.list[Entry | Refused] = []
        for put, outcome in zip(puts, self._transport.call_many(calls), strict=True):
            if not isinstance(outcome, Exception):
                found.append(Entry(put.key, put.value, outcome.version, self._agent, outcome.written_at, put.ttl))
            elif isinstance(outcome, Refused):
                found.append(outcome)
            else:
                raise outcome
        return found

    def _put_fields(
        self, key: str, value: Any, if_version: int | None, overwrite: bool, ttl: float | None, request_id: str | None
    ) -> Fields:
        fields = _wire.value_fields(value)
        fields["key"] = key
        if ttl is not None:
            fields["ttl_seconds"] = _wire.positive("ttl", ttl)
        return self._writing(fields, if_version, overwrite, request_id)

    def delete(
        self, key: str, *, if_version: int | None = None, overwrite: bool = False, request_id: str | None = None
    ) -> bool:
        """Like a write, it names the version read or asks to overwrite. Returns whether the key was there."""
        response = self._transport.call("delete", self._writing({"key": key}, if_version, overwrite, request_id))
        return bool(response.deleted)

    def transact(
        self,
        *,
        checks: Mapping[str, int] | None = None,
        put: Mapping[str, Any] | None = None,
        delete: Iterable[str] = (),
        overwrite: bool = False,
        ttl: float | None = None,
        request_id: str | None = None,
    ) -> int:
        """Changes several keys at once if every key in `checks` is still at its version (0 for absent).

        A changed key that is not in `checks` must be absent, unless `overwrite` is set. Returns their new version.
        """
        seconds = None if ttl is None else _wire.positive("ttl", ttl)
        writes = [
            {"key": key, "ttl_seconds": seconds, **_wire.value_fields(value)} for key, value in (put or {}).items()
        ]
        writes += [{"key": key, "delete": True} for key in ([delete] if isinstance(delete, str) else delete)]
        fields = {"checks": checks, "writes": [{**write, "overwrite": overwrite or None} for write in writes]}
        return int((self._transport.call("transact", self._writing(fields, None, False, request_id))).version)

    def update(self, key: str, change: Callable[[Any], Any], *, default: Any = None) -> Entry:
        """Writes `change(value)`, or `change(default)` if the key is absent. `change` may be called more than once."""
        races = 0
        while races < _RACES or key.startswith(tuple(self._tokens)):  # it must not queue behind its own lock
            races += 1
            try:
                return self._swap(key, change, default)
            except Conflict:
                continue
            except Locked as locked:
                if locked.reason == "lock_lost":
                    raise
                break
        # A view of its own keeps the token from other threads. It can be part of a deadlock only if it holds a lock.
        view = Board(
            self._transport, self._task, self._agent, self._caller.get("handle", "") if self._tokens else ""
        )
        view._tokens = self._tokens.copy()
        with view.lock(key, ttl=10.0, wait=self._transport.timeout):
            while True:
                with contextlib.suppress(Conflict):  # only a TTL can change the key now
                    return view._swap(key, change, default)

    def _swap(self, key: str, change: Callable[[Any], Any], default: Any) -> Entry:
        if old := self.get(key):
            return self.put(key, change(old.value), if_version=old.version, ttl=old.expires_in)
        return self.put(key, change(copy.deepcopy(default)))

    def list(self, prefix: str = "") -> Listing:
        found = Listing()
        while True:
            fields = {"prefix": prefix, "after_key": found[-1].key if found else "", **self._caller}
            response = self._transport.call("list_entries", fields)
            found.revision = found.revision if found else response.revision
            found += map(_wire.entry, response.entries)
            if not response.more:
                return found

    def history(self, key: str) -> builtins.list[Entry]:
        """The key's recent versions, newest first."""
        found: builtins.list[Entry] = []
        while True:
            fields = {"key": key, "before_version": found[-1].version if found else 0, **self._caller}
            response = self._transport.call("get_history", fields)
            found += map(_wire.entry, response.entries)
            if not response.more:
                return found

    def watch(
        self, prefix: str = "", *, after_revision: int | None = None, wait: float | None = None
    ) -> Iterator[Entry]:
        """Yields each change after a revision (by default, from the first iteration), until `wait` passes without one.

        A watcher that falls too far behind gets `Refused` with the reason "watch_expired", and should `list` again.
        """
        fields: Fields = {"prefix": prefix, "after_revision": after_revision, **self._caller}
        if after_revision is None:  # pinned first, so that a reconnection misses nothing
            fields["after_revision"] = (self._transport.call("watch", fields)).next_revision
        quiet_since = time.monotonic()
        while True:
            left = _POLL_SECONDS if wait is None else max(quiet_since + wait - time.monotonic(), 0)
            response = self._transport.call("watch", fields, min(left, _POLL_SECONDS))
            fields["after_revision"] = response.next_revision
            for change in response.changes:
                yield _wire.entry(change)
            if response.changes:
                quiet_since = time.monotonic()
            elif wait is not None and left <= _POLL_SECONDS:
                return

    def lock(self, key: Keys, *, prefix: bool = False, ttl: float = 30.0, wait: float = 0) -> "Lock":
        """For a `with`, whose entry raises `Locked` or `Deadlock`. Inside, this handle's writes carry the token.

        Several keys are taken together, all or none. With `prefix`, each covers every key that starts with it.
        """
        return Lock(self, key, ttl, wait, prefix)

    def locks(self) -> builtins.list[Lease]:
        found: builtins.list[Lease] = []
        while True:
            response = self._transport.call(
                "list_locks", {"after_key": found[-1].key if found else "", **self._caller}
            )
            found += map(_wire.lease, response.locks)
            if not response.more:
                return found

    def break_lock(self, key: str) -> Lease | None:
        """Ends a lease whoever holds it. The holder's later writes are refused."""
        response = self._transport.call("break_lock", {"key": key, **self._caller})
        return _wire.lease(response.broken) if response.HasField("broken") else None


class Lock:
    """A lease, for the length of a `with`. It is renewed inside, and its board's writes carry its token."""

    def __init__(self, board: Board, key: Keys, ttl: float, wait: float, prefix: bool) -> None:
        is_several = isinstance(key, Iterable) and not isinstance(key, str | bytes)
        self.keys = tuple(dict.fromkeys(key)) if is_several else (cast(str, key),)
        if not self.keys:
            raise InvalidCall("give at least one key to lock")
        self.key = self.keys[0]
        self._prefix = prefix
        self.token = 0
        self._board = board
        self._ttl = _wire.positive("ttl", ttl)
        self._wait = wait
        self._renewal: Renewal | None = None

    @property
    def lost(self) -> bool:
        """A renewal was refused: the lease lapsed or was broken."""
        return self._renewal is not None and self._renewal.lost

    def __enter__(self) -> Self:
        board = self._board
        fields = {**self._named(), "prefix": self._prefix, "ttl_seconds": self._ttl, **board._writer}
        self.token = (board._transport.call("acquire_lock", fields, self._wait)).token
        board._tokens.update(dict.fromkeys(self.keys, self.token))
        self._renewal = Renewal(board._transport, "renew_lock", self._lease(), self._ttl)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        assert self._renewal
        self._renewal.stop()
        for key in self.keys:
            if self._board._tokens.get(key) == self.token:
                del self._board._tokens[key]
        try:
            self._board._transport.call("release_lock", self._lease())
        except Refused:
            self._renewal.lost = True
        except OutriderError:
            if not failure:  # the block's own error says more, and the lease lapses by itself
                raise

    def _lease(self) -> Fields:
        return {**self._named(), "token": self.token, **self._board._caller}

    def _named(self) -> Fields:
        return {"key": self.key, "more_keys": self.keys[1:]}
