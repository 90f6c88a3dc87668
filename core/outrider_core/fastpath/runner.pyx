"""Runs plain calls for as long as they succeed."""

cimport cython
from libc.stdint cimport uint64_t

from outrider_core.fastpath.wire cimport PUT, RESERVE, Plain, add_put, add_reserve, add_settle

import msgspec

from outrider_core.native.board import json_depth
from outrider_core.rules.budgets import budgets
from outrider_core.rules.shared import inputs
from outrider_core.rules.shared import progress
from outrider_core.state.appliers import APPLIERS
from outrider_core.state.events import RECORD_OVERHEAD, Hold, HoldEnded, Spent, Written
from outrider_core.units import MAX_SECONDS

__all__ = ["run_plain"]

cdef object parse_json = msgspec.json.Decoder().decode
cdef uint64_t MAX_SPEND = inputs.MAX_SPEND
cdef Py_ssize_t OVERHEAD = RECORD_OVERHEAD


def run_plain(call, list commands not None, Py_ssize_t start):
    cdef Run run = Run(call)
    cdef Py_ssize_t index = start
    if not (call.disk_is_full or call.world.pauses or call.space_budget or call.limits.board_keys):
        touched = call.world.waits.touched
        while index < len(commands) and not touched and type(commands[index]) is Plain and run.one(commands[index]):
            index += 1
        run.report(call.meter)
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
        self.call, self.world, self.journal, self.results = call, call.world, call.events, bytearray()
        self.now, self.wall, self.history_versions = call.world.now, call.wall, limits.history_versions
        self.name_bytes, self.value_bytes, self.depth = limits.name_bytes, limits.value_bytes, limits.json_depth
        self.roomy = limits.space_bytes - OVERHEAD

    cdef report(self, meter):
        if self.puts:
            meter.calls["put"] += self.puts
        if self.reserves:
            meter.calls["reserve"] += self.reserves
        if self.settles:
            meter.calls["settle"] += self.settles
            meter.tokens += self.settled_tokens

    cdef bint one(self, Plain plain):
        """False means that nothing has changed, and the handler must have its say."""
        # No character takes more than four bytes.
        if 4 * max(len(plain.key), len(plain.agent) + len(plain.handle)) > self.name_bytes or plain.tokens > MAX_SPEND:
            return False
        if not plain.task:
            return plain.kind == PUT and self.put(plain, self.world.shared)
        task = self.world.tasks.get(plain.task)
        if task is None or self.now > task.active_until or task.record.state != "running":
            return False
        if plain.handle:
            task.presence.see(plain.agent, plain.handle, self.now)
        if plain.kind == PUT:
            return self.put(plain, task)
        return self.reserve(plain, task) if plain.kind == RESERVE else self.settle(plain, task)

    cdef bint put(self, Plain plain, scope):
        cdef Py_ssize_t size = self.world.size
        if not plain.key or len(plain.value) > self.value_bytes or plain.key in scope.leases:
            return False
        if size + len(plain.key) + len(plain.value) > self.roomy:
            return False
        if not (plain.overwrite or scope.board.matches(plain.key, plain.if_version)):
            return False
        if plain.is_json and not self.is_valid(plain.value):
            return False
        keep = 0 if 2 * size > self.roomy + OVERHEAD else self.history_versions
        version = self.next_number()
        self.emit(Written(scope.id, plain.key, plain.value, plain.is_json, version, plain.agent, self.wall, 0.0, keep))
        if plain.task and scope.chatter:
            progress.note_write(self.call, scope, plain.agent, plain.key, plain.value)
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

    cdef bint reserve(self, Plain plain, task):
        if not 0 <= plain.ttl <= MAX_SECONDS or self.world.size > self.roomy:
            return False
        if (task.parent is not None and task.halted_by()) or task.budget.shortfalls(plain.tokens, 0, 0, 0):
            return False
        ttl = plain.ttl or budgets.DEFAULT_TTL
        hold_id = self.next_number()
        self.emit(Hold(task.id, hold_id, plain.agent, "", plain.tokens, 0, ttl, self.now + ttl))
        add_reserve(self.results, hold_id, plain.tokens)
        self.reserves += 1
        return True

    cdef bint settle(self, Plain plain, task):
        hold = task.holds.get(plain.hold)
        if hold is None or hold.state != "held" or hold.model or plain.tokens > hold.tokens:
            return False
        if hold.agent != plain.agent:  # the caller's token may not cover the holder
            return False
        self.emit(HoldEnded(task.id, hold.id))
        self.emit(Spent(task.id, hold.agent, "", (plain.tokens, 0, 0, 0, 0, 0, 0, 0, 0, 0), self.wall))
        add_settle(self.results, self.next_number(), plain.tokens)
        self.settles += 1
        self.settled_tokens += plain.tokens
        return True

    cdef next_number(self):
        self.world.revision = number = self.world.revision + 1
        return number

    cdef void emit(self, event):
        self.journal.append(event)
        APPLIERS[type(event)](self.world, event)
