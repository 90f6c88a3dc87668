cimport cython
from libc.stdint cimport uint64_t

# Each kind's field number in Call and Result.
cdef enum Kind:
    PUT = 3
    RESERVE = 19
    SETTLE = 21


@cython.final
cdef class FastCall:
    cdef Kind kind
    cdef readonly str task
    cdef readonly str agent
    cdef str handle, key, agent_task
    cdef bytes value
    cdef bint is_json, overwrite
    cdef uint64_t if_version, hold, tokens
    cdef double ttl


cdef void add_put(bytearray results, uint64_t version, double written_at)
cdef void add_reserve(bytearray results, uint64_t hold, uint64_t tokens)
cdef void add_settle(bytearray results, uint64_t revision, uint64_t tokens)
