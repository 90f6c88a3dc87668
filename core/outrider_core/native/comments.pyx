# cython: boundscheck=False, wraparound=False
"""Reduces a draft or a tool call to what a trivial edit leaves unchanged."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    LONGEST_REMARK = 120  # bytes of a line that are looked at to tell whether it is one

cdef tuple DIRECTIVES = (
    b"#include ", b"#import ", b"#define ", b"#undef ", b"#pragma ", b"#error ",
    b"#if ", b"#ifdef ", b"#ifndef ", b"#elif ",
)


def strip_comments(str draft not None):
    """Return `draft` as UTF-8, without whitespace or comments that open with `#`, `//` or `/*`.

    The draft may be quoted in JSON.
    """
    cdef bytes encoded = draft.encode("utf-8", "replace")
    cdef const uint8_t* text = encoded  # ends with a NUL, so looking one byte ahead is safe
    cdef Py_ssize_t at = 0, written = 0, size = len(encoded)
    cdef bytes bare = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t byte
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(bare)
    cdef uint64_t eight
    cdef int step
    while at < size:
        if at + 8 <= size:
            memcpy(&eight, text + at, 8)
            if not (_holds(eight, b"#") | _holds(eight, b"/") | _holds(eight, b"\\")):
                for step in range(8):
                    byte = text[at + step]
                    out[written] = byte
                    written += byte > b" "
                at += 8
                continue
        byte = text[at]
        if (byte != b"#") & (byte != b"/") & (byte != b"\\"):
            out[written] = byte
            written += byte > b" "
            at += 1
        elif text[at] == b"\\" and (text[at + 1] == b"n" or text[at + 1] == b"t"):
            at += 2
        elif _opens_comment(text + at) or (text[at] == b"#" and _is_unspaced_comment(text, at, size)):
            at = _end_of_comment(text, at, size)
        else:
            out[written] = text[at]
            written += 1
            at += 1
    return bare[:written]


cdef inline uint64_t _holds(uint64_t eight, uint8_t byte) noexcept:
    """Nonzero if one of eight bytes is `byte`."""
    cdef uint64_t each = 0x0101010101010101ULL, others = eight ^ each * byte
    return (others - each) & ~others & each << 7


cdef inline bint _opens_comment(const uint8_t* text) noexcept:
    # The space tells a comment from an issue number, a colour or a URL.
    if text[0] == b"#":
        return text[1] == b" "
    return text[0] == b"/" and (text[1] == b"/" or text[1] == b"*") and text[2] == b" "


cdef bint _is_unspaced_comment(const uint8_t* text, Py_ssize_t at, Py_ssize_t size) noexcept:
    """Is this `#a few words` after an indent? A channel, a directive or a selector is not."""
    if at < 2 or text[at - 1] != b" " or text[at - 2] != b" " or not b"a" <= text[at + 1] | 32 <= b"z":
        return False
    cdef Py_ssize_t end = min(at + LONGEST_REMARK, size)
    cdef bytes line = text[at:end]
    line = line.partition(b"\n")[0].partition(b"\\n")[0]
    return b" " in line and b"{" not in line and not line.startswith(DIRECTIVES)


cdef inline Py_ssize_t _end_of_comment(const uint8_t* text, Py_ssize_t at, Py_ssize_t size) noexcept:
    at += 2
    while at < size and text[at] != b"\n" and text[at] != b'"' and not (text[at] == b"\\" and text[at + 1] == b"n"):
        at += 1
        if text[at - 2] == b"*" and text[at - 1] == b"/":
            break
    return at
