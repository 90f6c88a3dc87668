cimport cython
from libc.stdint cimport uint64_t


@cython.final
cdef class FastCall:
    cdef readonly str task
    cdef readonly str agent
    cdef str handle, key, agent_task
    cdef bytes value
    cdef bint is_json, overwrite
    cdef uint64_t if_version


cdef void add_put(bytearray results, uint64_t version, double written_at)
