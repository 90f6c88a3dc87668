# cython: boundscheck=False, wraparound=False, cdivision=True
"""Shrinks a built-in vector to four bits a dimension, so that the journal can hold one for each message."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.math cimport sqrt
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

cdef enum:
    LEVELS = 7  # on each side of zero


def pack(bytes vector not None):
    """Return an even number of float32 as half a byte each, scaled to the largest."""
    cdef Py_ssize_t at, half = len(vector) // 8
    cdef const uint32_t* bits = <const uint32_t*>PyBytes_AS_STRING(vector)
    cdef const float* values = <const float*>bits
    # Magnitudes order as their bits do, and the compiler vectorises a maximum of integers.
    cdef uint32_t top = 0
    for at in range(2 * half):
        top = max(top, bits[at] & <uint32_t>0x7FFFFFFF)
    cdef float largest, offset = LEVELS + 0.5
    memcpy(&largest, &top, 4)
    cdef float scale = <float>LEVELS / largest if top else 0
    cdef bytes packed = PyBytes_FromStringAndSize(NULL, half)
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(packed)
    for at in range(half):
        out[at] = <int>(values[at] * scale + offset) | <int>(values[half + at] * scale + offset) << 4
    return packed


def unpack(bytes packed not None):
    """Return the unit vector that `pack` kept, or zeros."""
    cdef Py_ssize_t at, half = len(packed)
    cdef const uint8_t* source = packed
    cdef int low, high, squares = 0
    for at in range(half):
        low, high = (source[at] & 15) - LEVELS, (source[at] >> 4) - LEVELS
        squares += low * low + high * high
    cdef float scale = 1 / sqrt(squares) if squares else 0
    cdef bytes vector = PyBytes_FromStringAndSize(NULL, 8 * half)
    cdef float* out = <float*>PyBytes_AS_STRING(vector)
    for at in range(half):
        out[at] = ((source[at] & 15) - <int>LEVELS) * scale
        out[half + at] = ((source[at] >> 4) - <int>LEVELS) * scale
    return vector
