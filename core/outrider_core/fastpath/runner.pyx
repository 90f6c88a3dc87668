"""Runs a batch's fast calls in order, and stops at the first that needs its handler."""

cimport cython

from outrider_core.fastpath.wire cimport FastCall, add_put

import msgspec

from outrider_core.native.board import json_depth
from outrider_core.rules.shared import progress
from outrider_core.state.appliers import APPLIERS
from outrider_core.state.events import RECORD_OVERHEAD, Written

__all__ = ["run_fast"]

cdef object parse_json = msgspec.json.Decoder().decode
cdef object apply_write = APPLIERS[Written]
cdef Py_ssize_t OVERHEAD = RECORD_OVERHEAD


def run_fast(call, list commands not None, Py_ssize_t start):
    cdef Run run = Run(call)
    cdef Py_ssize_t index = start
    if not (call.space.disk_is_full or call.limits.board_keys):
        touched = call.world.waits.touched
        while index < len(commands) and not touched and type(commands[index]) is FastCall and run.one(commands[index]):
            index += 1
        if index > start:
            call.space.stats.calls["put"] += index - start
    return index, bytes(run.results)


@cython.final
@cython.internal
cdef class Run:
    cdef object call, world, now, wall, history_versions
    cdef list journal
    cdef bytearray results
    cdef Py_ssize_t name_bytes, value_bytes, depth, roomy

    def __init__(self, call):
        limits = call.limits
        self.call, self.world, self.journal, self.results = call, call.world, call.space.events, bytearray()
        self.now, self.wall, self.history_versions = call.world.now, call.space.wall, limits.history_versions
        self.name_bytes, self.value_bytes, self.depth = limits.name_bytes, limits.value_bytes, limits.json_depth
        self.roomy = limits.space_bytes - OVERHEAD

    cdef bint one(self, FastCall fast):
        """Returns False, having changed nothing, if the call needs its handler."""
        # No character takes more than four bytes.
        names = len(fast.agent) + len(fast.handle) + len(fast.agent_task)
        if 4 * max(len(fast.key), names) > self.name_bytes:
            return False
        if not fast.task:
            return self.put(fast, self.world.shared)
        task = self.world.tasks.get(fast.task)
        if task is None or self.now > task.active_until or task.record.state != "running":
            return False
        if fast.handle:
            task.presence.see(fast.agent, fast.handle, self.now)
        return self.put(fast, task)

    cdef bint put(self, FastCall fast, scope):
        cdef Py_ssize_t size = self.world.size
        if not fast.key or len(fast.value) > self.value_bytes:
            return False
        if scope.lease_index is not None and scope.lease_index.covering(fast.key) is not None:
            return False
        if size + len(fast.key) + len(fast.value) > self.roomy:
            return False
        if not (fast.overwrite or scope.board.matches(fast.key, fast.if_version)):
            return False
        if fast.is_json and not self.is_valid(fast.value):
            return False
        keep = 0 if 2 * size > self.roomy + OVERHEAD else self.history_versions
        self.world.revision = version = max(self.world.revision + 1, self.world.least_number)
        event = Written(
            scope.id, fast.key, fast.value, fast.is_json, version, fast.agent, self.wall, 0.0, keep, False,
            fast.agent_task,
        )
        self.journal.append(event)
        apply_write(self.world, event)
        if fast.task and scope.chatter:
            progress.note_write(self.call, scope, fast.agent, fast.key, fast.value)
        add_put(self.results, version, self.wall)
        return True

    cdef bint is_valid(self, bytes json):
        if json_depth(json) > self.depth:
            return False
        try:
            parse_json(json)
        except msgspec.MsgspecError:
            return False
        return True
