# cython: boundscheck=False, wraparound=False
"""Compares the terms of messages, as `Wording.terms` gives them."""

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memset


cdef extern from "terms.h":
    enum: FIGURE_TAG

cdef enum:
    TAG_WORDS = 1024  # a bit for each of the 65,536 tags
    MOST_SEARCHES = 4


def unheard(bytes terms not None, earlier):
    """Return how many of `terms` are in none of `earlier`, and how many of those are numbers or ids."""
    cdef uint64_t heard[TAG_WORDS]
    cdef bytes old
    cdef const uint8_t* tags
    cdef Py_ssize_t at
    cdef uint16_t tag
    cdef int is_new, words = 0, figures = 0
    memset(heard, 0, sizeof(heard))
    for old in earlier:
        tags = old
        for at in range(len(old) // 2):
            tag = _tag(tags, at)
            heard[tag >> 6] |= <uint64_t>1 << (tag & 63)
    tags = terms
    for at in range(len(terms) // 2):
        tag = _tag(tags, at)
        is_new = not heard[tag >> 6] >> (tag & 63) & 1
        words += is_new
        figures += is_new & tag & FIGURE_TAG
    return words, figures


def has_new_figure(bytes terms not None, earlier):
    """Is a number or an id among `terms` in none of `earlier`? For the usual batch, this is quicker than `unheard`."""
    cdef const uint8_t* tags = terms
    cdef Py_ssize_t at
    cdef int tried = 0
    for at in range(len(terms) // 2):
        if _tag(tags, at) & FIGURE_TAG:
            if not _is_heard(_tag(tags, at), earlier):
                return True
            tried += 1
            if tried == MOST_SEARCHES:
                return unheard(terms, earlier)[1] > 0
    return False


cdef bint _is_heard(uint16_t tag, earlier) except -1:
    cdef bytes old
    cdef const uint8_t* tags
    cdef Py_ssize_t at
    cdef uint16_t found = 0
    for old in earlier:
        tags = old
        for at in range(len(old) // 2):
            found |= _tag(tags, at) == tag
    return found


def align(bytes new not None, bytes old not None):
    """Return how many terms only `new` has, how many only `old` has, and how many shared ones have changed places."""
    cdef const uint8_t* first = new
    cdef const uint8_t* second = old
    cdef Py_ssize_t at, place, last = -1, size = len(old) // 2
    cdef int added = 0, moved = 0
    for at in range(len(new) // 2):
        place = _find(second, last + 1, size, _tag(first, at))
        if place < 0:
            place = _find(second, 0, last + 1, _tag(first, at))
            moved += 0 <= place < last
        if place < 0:
            added += 1
        else:
            last = place
    return added, max(size - (len(new) // 2 - added), 0), moved


cdef inline Py_ssize_t _find(const uint8_t* tags, Py_ssize_t start, Py_ssize_t end, uint16_t tag) noexcept:
    cdef Py_ssize_t at
    for at in range(start, end):
        if _tag(tags, at) == tag:
            return at
    return -1


cdef inline uint16_t _tag(const uint8_t* tags, Py_ssize_t at) noexcept:
    return tags[2 * at] | tags[2 * at + 1] << 8
