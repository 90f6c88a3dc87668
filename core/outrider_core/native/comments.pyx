# cython: boundscheck=False, wraparound=False
"""Reduces a draft or a tool call to what a trivial edit leaves unchanged."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t


def strip_comments(str draft not None):
    """Return `draft` as UTF-8, without whitespace or comments that open with `#`, `//` or `/*`.

    The draft may be quoted in JSON.
    """
    cdef bytes encoded = draft.encode("utf-8", "replace")
    cdef const uint8_t* text = encoded  # ends with a NUL, so looking one byte ahead is safe
    cdef Py_ssize_t at = 0, written = 0, size = len(encoded)
    cdef bytes bare = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(bare)
    while at < size:
        if (text[at] != b"#") & (text[at] != b"/") & (text[at] != b"\\"):
            out[written] = text[at]
            written += text[at] > b" "
            at += 1
        elif text[at] == b"\\" and (text[at + 1] == b"n" or text[at + 1] == b"t"):
            at += 2
        elif _opens_comment(text + at):
            at = _end_of_comment(text, at, size)
        else:
            out[written] = text[at]
            written += 1
            at += 1
    return bare[:written]


cdef inline bint _opens_comment(const uint8_t* text) noexcept:
    # The space tells a comment from an issue number, a colour or a URL.
    if text[0] == b"#":
        return text[1] == b" "
    return text[0] == b"/" and (text[1] == b"/" or text[1] == b"*") and text[2] == b" "


cdef inline Py_ssize_t _end_of_comment(const uint8_t* text, Py_ssize_t at, Py_ssize_t size) noexcept:
    at += 2
    while at < size and text[at] != b"\n" and text[at] != b'"' and not (text[at] == b"\\" and text[at + 1] == b"n"):
        at += 1
        if text[at - 2] == b"*" and text[at - 1] == b"/":
            break
    return at
