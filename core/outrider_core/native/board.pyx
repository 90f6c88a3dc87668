# cython: boundscheck=False, wraparound=False
"""The blackboard: versioned entries with their history, and the feed of recent changes."""

cimport cython
from libc.stdint cimport UINT16_MAX, uint16_t, uint64_t

from operator import attrgetter

from sortedcontainers import SortedList

# Measured memory beyond the key and value: the entry, its two strings' headers, and its places in the indexes.
cdef Py_ssize_t ENTRY_OVERHEAD = 240


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Entry:
    """One version of a key. The garbage collector does not track these, so a million of them cost it nothing."""

    cdef readonly str task
    cdef readonly str key
    cdef readonly bytes value
    cdef readonly str writer
    cdef public str writer_task  # None unless it is set after the write
    cdef readonly Entry older
    cdef readonly uint64_t version
    cdef readonly double written_at
    cdef readonly double due
    cdef readonly unsigned int weight
    cdef char holds_json
    cdef char lost_older
    # A key's versions form a ring, so that dropping the oldest walks through none of the others.
    # `newer` is a borrowed pointer, and leads from the newest to the oldest. `older_count` is valid only in the newest.
    cdef uint16_t older_count
    cdef void* newer

    @property
    def is_json(self):
        return self.holds_json != 0

    @property
    def is_cut(self):
        return self.lost_older != 0


@cython.final
cdef class Board:
    cdef str task
    cdef dict newest
    cdef object ordered_keys
    cdef str last_writer
    cdef readonly Py_ssize_t size
    cdef readonly Py_ssize_t live_keys
    cdef public uint64_t erased_through

    def __init__(self, str task not None):
        self.task = task
        self.newest = {}
        self.last_writer = ""

    def get(self, str key):
        cdef Entry entry = self.newest.get(key)
        return None if entry is None or entry.value is None else entry

    def latest(self, str key):
        return self.newest.get(key)

    def matches(self, str key, uint64_t version):
        cdef Entry entry = self.newest.get(key)
        return version == (0 if entry is None or entry.value is None else entry.version)

    def write(self, str key not None, bytes value, bint is_json, uint64_t version, str writer not None,
              double written_at, double due, Py_ssize_t keep, bint is_cut=False):
        cdef Entry previous = self.newest.get(key)
        cdef Entry entry = Entry.__new__(Entry)
        if previous is None:
            if self.ordered_keys is None:
                self.ordered_keys = SortedList()
            self.ordered_keys.add(key)
            entry.newer = <void*>entry
        else:
            entry.newer, previous.newer = previous.newer, <void*>entry
            entry.older_count = previous.older_count + 1
            key = previous.key
            self.live_keys -= previous.value is not None
        # Runs of writes by one agent share one string.
        if writer != self.last_writer:
            self.last_writer = writer
        entry.task = self.task
        entry.key = key
        entry.value = value
        entry.holds_json = is_json
        entry.lost_older = is_cut
        entry.version = version
        entry.writer = self.last_writer
        entry.written_at = written_at
        entry.due = due
        entry.older = previous
        entry.weight = ENTRY_OVERHEAD + len(key) + len(writer) + (0 if value is None else len(value))
        self.newest[key] = entry
        self.live_keys += value is not None
        self.size += entry.weight - trim(entry, keep)
        return entry

    def erase(self, str key):
        cdef Entry entry = self.newest.pop(key)
        self.ordered_keys.remove(key)
        self.erased_through = max(self.erased_through, entry.version)
        self.live_keys -= entry.value is not None
        self.size -= entry.weight + trim(entry, 0)

    def scan(self, str prefix not None, str after not None, bint with_deleted=False):
        cdef Entry entry
        cdef str key
        if self.ordered_keys is None:
            return
        for key in self.ordered_keys.irange(max(prefix, after), None, (prefix > after, True)):
            if not key.startswith(prefix):
                return
            entry = self.newest[key]
            if with_deleted or entry.value is not None:
                yield entry

    def recall(self, uint64_t revision, str prefix not None, Py_ssize_t capacity):
        cdef Feed feed = Feed(capacity)
        cdef Py_ssize_t size = 0
        cdef Entry entry
        cdef list found = []
        if self.erased_through > revision:
            return None
        for entry in self.newest.values():
            while entry is not None and entry.version > revision and entry.key.startswith(prefix):
                size += entry.weight
                if size > capacity or (entry.lost_older and entry.version > revision + 1):
                    return None
                found.append(entry)
                entry = entry.older
        for entry in sorted(found, key=attrgetter("version", "key")):
            feed.append(entry)
        return feed

    def capture(self):
        return list(self.newest.values())


cdef Py_ssize_t trim(Entry newest, Py_ssize_t keep):
    """Cuts a key's history to `keep` older versions, and returns the bytes freed."""
    cdef Py_ssize_t freed = 0
    cdef Entry oldest
    keep = max(0, min(keep, UINT16_MAX - 1))
    while newest.older_count > keep:
        oldest = <Entry>newest.newer
        freed += oldest.weight
        newest.newer = oldest.newer
        (<Entry>oldest.newer).lost_older = True
        (<Entry>oldest.newer).older = None
        newest.older_count -= 1
    return freed


@cython.final
cdef class Feed:
    """The latest changes to every board, oldest first. A watcher is only a revision into it, and has no queue."""

    cdef list entries
    cdef Py_ssize_t first
    cdef Py_ssize_t size
    cdef Py_ssize_t capacity
    cdef public uint64_t floor
    cdef readonly uint64_t purges

    def __init__(self, Py_ssize_t capacity):
        self.entries = []
        self.capacity = max(capacity, 0)

    def append(self, Entry entry not None):
        cdef Entry oldest
        self.entries.append(entry)
        self.size += entry.weight
        while self.size > self.capacity:
            oldest = self.entries[self.first]
            self.entries[self.first] = None
            self.first += 1
            self.size -= oldest.weight
            self.floor = oldest.version
        if self.first > 1024 and 2 * self.first > len(self.entries):
            del self.entries[:self.first]
            self.first = 0

    def forget(self, str root not None):
        cdef str descendants = root + "/"
        cdef Entry entry
        cdef list kept = []
        for entry in self.entries[self.first:]:
            if entry.task == root or entry.task.startswith(descendants):
                self.size -= entry.weight
            else:
                kept.append(entry)
        self.entries, self.first = kept, 0
        self.purges += 1

    def since(self, uint64_t revision, str task not None, str prefix not None, Py_ssize_t page_bytes):
        cdef Py_ssize_t low = self.first, high = len(self.entries), middle, index, taken = 0, whole = 0
        cdef uint64_t version = 0
        cdef Entry entry
        cdef list found = []
        while low < high:
            middle = (low + high) // 2
            if (<Entry>self.entries[middle]).version <= revision:
                low = middle + 1
            else:
                high = middle
        for index in range(low, len(self.entries)):
            entry = self.entries[index]
            if entry.task != task or not entry.key.startswith(prefix):
                continue
            if entry.version != version:
                version, whole = entry.version, len(found)
            taken += entry.weight
            if taken > page_bytes and whole:
                return found[:whole], True
            found.append(entry)
        return found, False


def json_depth(bytes text not None):
    cdef Py_ssize_t depth = 0, deepest = 0
    cdef bint quoted = False, escaped = False
    cdef char byte
    for byte in text:
        if escaped:
            escaped = False
        elif byte == b'"':
            quoted = not quoted
        elif quoted:
            escaped = byte == b"\\"
        elif byte == b"[" or byte == b"{":
            depth += 1
            deepest = max(deepest, depth)
        elif byte == b"]" or byte == b"}":
            depth -= 1
    return deepest
