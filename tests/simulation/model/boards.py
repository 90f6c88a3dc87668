"""docs/blackboard.md"""

from itertools import groupby

from tests.simulation.model.base import Base, Refused, Thing


class Boards(Base):
    def board(self, request, writing=False):
        if request.task:
            (self.unended_task if writing else self.task)(request)
        return self.boards[request.task]

    def current(self, board, key):
        versions = board.versions.get(key)
        return versions[-1] if versions and versions[-1].value else None

    def shown(self, entry):
        if entry is None:
            return None
        known = {"version": entry.version} if entry.version else {}
        return {"key": entry.key, "writer": entry.writer, **known, **(entry.value or {"deleted": True})}

    def write(self, board, key, value, version, writer, ttl=0):
        self.changes += 1
        entry = Thing(board=board, key=key, value=value, version=version, writer=writer, change=self.changes)
        board.versions[key] = [*board.versions.get(key, ()), entry][-1 - self.config["limits"]["history_versions"] :]
        board.changes.append(entry)
        board.expiring.pop(key, None)
        if ttl and value:
            entry.due, board.expiring[key] = self.now + ttl, entry

    def expire_entry(self, entry):
        self.write(entry.board, entry.key, None, None, "")

    def check_version(self, board, key, version):
        entry = self.current(board, key)
        if version != (entry.version if entry else 0):
            raise Refused("conflict", key=key, current=self.shown(entry))

    def change(self, request, writes, checks, version):
        """All or nothing. Returns the keys that changed."""
        board = self.board(request, writing=True)
        for fence in request.fences:
            self.own_lease(board, fence)
        for write, _ in writes:
            lease = board.leases.get(write.key)
            if lease and all(fence.key != write.key for fence in request.fences):
                raise Refused("locked", lock=self.shown_lease(lease))
        for key in sorted(checks):
            self.check_version(board, key, checks[key])
        for write, _ in writes:
            if not write.overwrite and (write.HasField("if_version") or write.key not in checks):
                self.check_version(board, write.key, write.if_version)
        if changed := [(write, value) for write, value in writes if value or self.current(board, write.key)]:
            self.new_id("version", version)
        for write, value in changed:
            self.write(board, write.key, value, version, request.agent, value and write.ttl_seconds)
        return changed

    def put(self, request):
        self.change(request, [(request, _value(request))], {}, self.reply.version)
        return {"written_at": self.wall}

    def delete(self, request):
        return {"deleted": bool(self.change(request, [(request, None)], {}, self.reply.revision))}

    def transact(self, request):
        writes = [(write, _value(write)) for write in request.writes]
        return {} if self.change(request, writes, request.checks, self.reply.version) else {"version": 0}

    def get(self, request):
        entry = self.current(self.board(request), request.key)
        if entry and entry.due:
            return {"entry": {**self.shown(entry), "expires_in": entry.due - self.now}}
        return {"entry": self.shown(entry)}

    def list_entries(self, request):
        board = self.board(request)
        keys = [key for key in sorted(board.versions) if key.startswith(request.prefix) and key > request.after_key]
        return {"entries": [self.shown(entry) for key in keys if (entry := self.current(board, key))], "more": False}

    def get_history(self, request):
        return {"entries": [self.shown(entry) for entry in self.board(request).versions.get(request.key, [])[::-1]]}

    def watch(self, request):
        board, seen = self.board(request), self.changes_at[request.after_revision]
        news = [entry for entry in board.changes if entry.change > seen and entry.key.startswith(request.prefix)]
        if request.after_revision < self.watch_floor:
            news = self.recalled(board, news)
        if not news:
            self.board(request, writing=True)
            self.block()
        return {"changes": [self.shown(entry) for entry in news]}

    def recalled(self, board, news):
        """From the histories. It must refuse if one lacks a change, and may if one that was cut is all news."""
        is_cut = {entry.key for entry in board.changes if entry not in board.versions[entry.key]}
        may_lack = any(entry.key in is_cut and entry is board.versions[entry.key][0] for entry in news)
        if any(entry not in board.versions[entry.key] for entry in news) or (may_lack and self.reply.refusal.reason):
            raise Refused("watch_expired")
        transactions = groupby(news, lambda entry: entry.version or -entry.change)
        # The changes of one transaction may come in any order.
        places = {(change.version, change.key): place for place, change in enumerate(self.reply.changes)}
        return [
            entry
            for _, writes in transactions
            for entry in sorted(writes, key=lambda entry: places.get((entry.version, entry.key), 0))
        ]

    def shown_lease(self, lease):
        return {"key": lease.key, "holder": lease.agent, "token": lease.token}

    def own_lease(self, board, claim):
        lease = board.leases.get(claim.key)
        if not lease or lease.token != claim.token:
            raise Refused("lock_lost", key=claim.key, lock=lease and self.shown_lease(lease))
        return lease

    def acquire_lock(self, request):
        board, key, ttl = self.board(request, writing=True), request.key, request.ttl_seconds or 30
        if key in board.leases:
            self.block()
            raise Refused("locked", lock=self.shown_lease(board.leases[key]))
        token = self.new_id(f"token of {request.task}:{key}", self.reply.token)
        board.leases[key] = Thing(board=board, key=key, agent=request.agent, token=token, ttl=ttl, due=self.now + ttl)

    def renew_lock(self, request):
        lease = self.own_lease(self.board(request), request)
        lease.due = self.now + lease.ttl

    def release_lock(self, request):
        self.expire_lease(self.own_lease(self.board(request), request))

    def break_lock(self, request):
        lease = self.board(request).leases.pop(request.key, None)
        return {"broken": lease and self.shown_lease(lease)}

    def expire_lease(self, lease):
        del lease.board.leases[lease.key]

    def list_locks(self, request):
        queued = [wait.request for wait in self.waiting if wait.name == "acquire_lock"]
        locks = []
        for key, lease in sorted(self.board(request).leases.items()):
            waiters = [other.agent for other in queued if (other.task, other.key) == (request.task, key)]
            locks.append({**self.shown_lease(lease), "waiters": waiters, "expires_in": lease.due - self.now})
        return {"locks": locks}


def _value(write):
    kind = write.WhichOneof("value")
    return None if kind == "delete" else {kind: getattr(write, kind)}
