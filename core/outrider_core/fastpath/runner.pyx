"""Runs a batch's fast calls in order, and stops at the first that needs its handler."""

cimport cython
from libc.stdint cimport uint64_t

from outrider_core.fastpath.wire cimport PUT, RESERVE, FastCall, add_put, add_reserve, add_settle

import msgspec

from outrider_core.native.board import json_depth
from outrider_core.rules.budgets import budgets
from outrider_core.rules.shared import inputs, progress
from outrider_core.state.appliers import APPLIERS
from outrider_core.state.events import RECORD_OVERHEAD, Hold, HoldEnded, Spent, Written
from outrider_core.units import MAX_SECONDS

__all__ = ["run_fast"]

cdef object parse_json = msgspec.json.Decoder().decode
cdef uint64_t MAX_SPEND = inputs.MAX_SPEND
cdef Py_ssize_t OVERHEAD = RECORD_OVERHEAD


def run_fast(call, list commands not None, Py_ssize_t start):
    cdef Run run = Run(call)
    cdef Py_ssize_t index = start
    is_held = call.world.pauses or call.world.label_pauses
    if not (call.space.disk_is_full or is_held or call.space.has_periods or call.limits.board_keys):
        touched = call.world.waits.touched
        while index < len(commands) and not touched and type(commands[index]) is FastCall and run.one(commands[index]):
            index += 1
        run.report(call.space.stats)
    return index, bytes(run.results)


@cython.final
@cython.internal
cdef class Run:
    cdef object call, world, now, wall, history_versions
    cdef list journal
    cdef bytearray results
    cdef Py_ssize_t name_bytes, value_bytes, depth, roomy
    cdef uint64_t puts, reserves, settles, settled_tokens

    def __init__(self, call):
        limits = call.limits
        self.call, self.world, self.journal, self.results = call, call.world, call.space.events, bytearray()
        self.now, self.wall, self.history_versions = call.world.now, call.space.wall, limits.history_versions
        self.name_bytes, self.value_bytes, self.depth = limits.name_bytes, limits.value_bytes, limits.json_depth
        self.roomy = limits.space_bytes - OVERHEAD

    cdef report(self, stats):
        if self.puts:
            stats.calls["put"] += self.puts
        if self.reserves:
            stats.calls["reserve"] += self.reserves
        if self.settles:
            stats.calls["settle"] += self.settles
            stats.tokens += self.settled_tokens

    cdef bint one(self, FastCall fast):
        """Returns False, having changed nothing, if the call needs its handler."""
        # No character takes more than four bytes.
        names = len(fast.agent) + len(fast.handle) + len(fast.agent_task)
        if 4 * max(len(fast.key), names) > self.name_bytes or fast.tokens > MAX_SPEND:
            return False
        if not fast.task:
            return fast.kind == PUT and self.put(fast, self.world.shared)
        task = self.world.tasks.get(fast.task)
        if task is None or self.now > task.active_until or task.record.state != "running":
            return False
        if fast.handle:
            task.presence.see(fast.agent, fast.handle, self.now)
        if fast.kind == PUT:
            return self.put(fast, task)
        return self.reserve(fast, task) if fast.kind == RESERVE else self.settle(fast, task)

    cdef bint put(self, FastCall fast, scope):
        cdef Py_ssize_t size = self.world.size
        if not fast.key or len(fast.value) > self.value_bytes or fast.key in scope.leases:
            return False
        if size + len(fast.key) + len(fast.value) > self.roomy:
            return False
        if not (fast.overwrite or scope.board.matches(fast.key, fast.if_version)):
            return False
        if fast.is_json and not self.is_valid(fast.value):
            return False
        keep = 0 if 2 * size > self.roomy + OVERHEAD else self.history_versions
        version = self.next_number()
        self.emit(Written(
            scope.id, fast.key, fast.value, fast.is_json, version, fast.agent, self.wall, 0.0, keep, False,
            fast.agent_task,
        ))
        if fast.task and scope.chatter:
            progress.note_write(self.call, scope, fast.agent, fast.key, fast.value)
        add_put(self.results, version, self.wall)
        self.puts += 1
        return True

    cdef bint is_valid(self, bytes json):
        if json_depth(json) > self.depth:
            return False
        try:
            parse_json(json)
        except msgspec.MsgspecError:
            return False
        return True

    cdef bint reserve(self, FastCall fast, task):
        if not 0 <= fast.ttl <= MAX_SECONDS or self.world.size > self.roomy:
            return False
        member = task
        while member is not None:
            if member.record.state != "running" or member.record.awaiting_since is not None:
                return False
            member = member.parent
        if task.budget.shortfalls(fast.tokens, 0, 0, 0):
            return False
        ttl = fast.ttl or budgets.DEFAULT_TTL
        hold_id = self.next_number()
        self.emit(Hold(task.id, hold_id, fast.agent, "", fast.tokens, 0, ttl, self.now + ttl))
        add_reserve(self.results, hold_id, fast.tokens)
        self.reserves += 1
        return True

    cdef bint settle(self, FastCall fast, task):
        hold = task.holds.get(fast.hold)
        if hold is None or hold.state != "held" or hold.model or fast.tokens > hold.tokens:
            return False
        if hold.agent != fast.agent:  # the caller's token may not cover the holder
            return False
        self.emit(HoldEnded(task.id, hold.id))
        self.emit(Spent(task.id, hold.agent, "", (fast.tokens, 0, 0, 0, 0, 0, 0), self.wall))
        add_settle(self.results, self.next_number(), fast.tokens)
        self.settles += 1
        self.settled_tokens += fast.tokens
        return True

    cdef next_number(self):
        self.world.revision = number = max(self.world.revision + 1, self.world.least_number)
        return number

    cdef void emit(self, event):
        self.journal.append(event)
        APPLIERS[type(event)](self.world, event)
