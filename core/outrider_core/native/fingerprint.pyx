# cython: auto_pickle=False
"""Reduces a message to a canonical form, and that form to 64 bits."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

import unicodedata

from xxhash import xxh3_64_intdigest


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(str text)
    int PyUnicode_KIND(str text)
    void* PyUnicode_DATA(str text)
    uint32_t PyUnicode_READ(int kind, const void* characters, Py_ssize_t index)
    str PyUnicode_FromKindAndData(int kind, const void* characters, Py_ssize_t count)
    int PyUnicode_4BYTE_KIND

cdef extern from "fold_ascii.h":
    size_t fold_ascii(const uint8_t* text, size_t size, uint8_t* out)

cdef enum:
    SLICE_LENGTH = 128
    # unicodedata sorts a run of marks in quadratic time, so longer runs are cut. No language has one.
    LONGEST_MARK_RUN = 32
    REPLACEMENT_CHARACTER = 0xFFFD
    CODE_POINTS = 0x110000

cdef enum Role:
    UNSEEN = 0
    INVISIBLE  # dropped
    MARK  # may merge or swap with what comes before it, so no slice starts here
    LIGATURE  # stands for up to 18 characters, of which a mark can change only the last
    COMPLEX  # folds to several characters in some other way
    SIMPLE  # folds to one character, unless a mark follows

cdef enum:
    ROLE_BITS = 3
    ROLE_MASK = 7

# Unicode's Default_Ignorable_Code_Point: zero-width spaces and joiners, direction marks, variation selectors.
cdef tuple INVISIBLE_RANGES = (
    (0x00AD, 0x00AD), (0x034F, 0x034F), (0x061C, 0x061C), (0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F),
    (0x200B, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F), (0x3164, 0x3164), (0xFE00, 0xFE0F), (0xFEFF, 0xFEFF),
    (0xFFA0, 0xFFA0), (0xFFF0, 0xFFF8), (0x1BCA0, 0x1BCA3), (0x1D173, 0x1D17A), (0xE0000, 0xE0FFF),
)

# Each character's role and, above it, a simple one's folded form or a ligature's last character.
# Filled on first sight, so that the pages of scripts that never appear take no memory.
cdef uint32_t traits[CODE_POINTS]

# The folded form of all but each ligature's last character. Through unicodedata, 2 MiB of them takes seconds.
cdef dict ligature_heads = {}


def normalise(str text not None):
    """Return `text` as UTF-8: NFKC, case-folded, without invisible characters, and with single spaces."""
    if PyUnicode_IS_ASCII(text):
        return _fold_bytes(<const uint8_t*>PyUnicode_DATA(text), len(text))
    cdef _Utf8Buffer folded = _fold_characters(text)
    return _fold_bytes(folded.data, folded.size)


def fingerprint(bytes normalised not None):
    """Return the XXH3-64 of the whole message. Fingerprints are stored, so this must never change."""
    return xxh3_64_intdigest(normalised)


cdef bytes _fold_bytes(const uint8_t* text, Py_ssize_t size):
    cdef bytes folded = PyBytes_FromStringAndSize(NULL, size)
    cdef Py_ssize_t written = fold_ascii(text, size, <uint8_t*>PyBytes_AS_STRING(folded))
    return folded if written == size else folded[:written]


cdef _Utf8Buffer _fold_characters(str text):
    """Fold by table where a character stands alone, and through unicodedata where it does not."""
    cdef _Utf8Buffer folded = _Utf8Buffer()
    cdef int kind = PyUnicode_KIND(text)
    cdef const void* characters = PyUnicode_DATA(text)
    cdef Py_ssize_t at = 0, length = len(text)
    cdef uint32_t code, current, following
    while at < length:
        code = PyUnicode_READ(kind, characters, at)
        at += 1
        current = _traits_of(code)
        if current & ROLE_MASK == LIGATURE:
            folded.extend(ligature_heads[code])
            code = current >> ROLE_BITS
            current = _traits_of(code)
        following = _traits_of(PyUnicode_READ(kind, characters, at)) & ROLE_MASK if at < length else SIMPLE
        if current & ROLE_MASK == SIMPLE and following != MARK and following != INVISIBLE:
            folded.append(current >> ROLE_BITS)
        elif current != INVISIBLE:
            at = _fold_slice(code, text, at, folded)
    return folded


cdef Py_ssize_t _fold_slice(uint32_t first, str text, Py_ssize_t at, _Utf8Buffer folded) except -1:
    """Fold `first`, and `text` from `at` up to a point where a cut changes nothing. Return that point."""
    cdef Py_UCS4 visible[SLICE_LENGTH + LONGEST_MARK_RUN]
    visible[0] = first
    cdef Py_ssize_t count = 1, marks = _traits_of(first) == MARK
    cdef uint32_t role
    cdef Py_UCS4 character
    while at < len(text):
        character = text[at]
        role = _traits_of(character) & ROLE_MASK
        if role != INVISIBLE:
            marks = marks + 1 if role == MARK else 0
            if role == LIGATURE or marks > LONGEST_MARK_RUN or (marks == 0 and count >= SLICE_LENGTH):
                break
            visible[count] = character
            count += 1
        at += 1
    for character in _fold(PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, visible, count)):
        folded.append(_substitute(character))
    return at


cdef str _fold(str text):
    # Case folding can undo composition, hence the second pass.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


cdef inline uint32_t _substitute(Py_UCS4 character) noexcept:
    """Turn any whitespace into a space, and a lone surrogate, which UTF-8 cannot carry, into U+FFFD."""
    if character.isspace():
        return ord(" ")
    return REPLACEMENT_CHARACTER if 0xD800 <= <uint32_t>character <= 0xDFFF else <uint32_t>character


cdef inline uint32_t _traits_of(uint32_t code) except UNSEEN:
    if traits[code] == UNSEEN:
        traits[code] = _classify(code)
    return traits[code]


cdef uint32_t _classify(uint32_t code) except UNSEEN:
    cdef uint32_t first, last
    for first, last in INVISIBLE_RANGES:
        if first <= code <= last:
            return INVISIBLE
    cdef str character = chr(code)
    if _joins_backwards(unicodedata.normalize("NFKD", character)[0]):
        return MARK
    cdef str expanded = unicodedata.normalize("NFKC", character)
    if len(expanded) > 1 and not _joins_backwards(expanded[-1]):
        ligature_heads[code] = _fold(expanded[:-1]).encode()
        return <uint32_t>ord(expanded[-1]) << ROLE_BITS | LIGATURE
    cdef str folded = _fold(character)
    return _substitute(folded[0]) << ROLE_BITS | SIMPLE if len(folded) == 1 else COMPLEX


cdef bint _joins_backwards(Py_UCS4 character) except -1:
    # Hangul vowels and finals, and one Kirat Rai vowel, compose although Unicode files them as letters.
    cdef uint32_t code = character
    return 0x1161 <= code <= 0x11C2 or code == 0x16D67 or unicodedata.category(character).startswith("M")


@cython.final
@cython.internal
cdef class _Utf8Buffer:
    cdef uint8_t* data
    cdef Py_ssize_t size
    cdef Py_ssize_t allocated

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef inline int append(self, uint32_t code) except -1:
        if self.size + 4 > self.allocated:
            self._grow(4)
        cdef uint8_t* out = self.data + self.size
        if code < 0x80:
            out[0] = code
            self.size += 1
        elif code < 0x800:
            out[0] = 0xC0 | code >> 6
            out[1] = 0x80 | code & 0x3F
            self.size += 2
        elif code < 0x10000:
            out[0] = 0xE0 | code >> 12
            out[1] = 0x80 | code >> 6 & 0x3F
            out[2] = 0x80 | code & 0x3F
            self.size += 3
        else:
            out[0] = 0xF0 | code >> 18
            out[1] = 0x80 | code >> 12 & 0x3F
            out[2] = 0x80 | code >> 6 & 0x3F
            out[3] = 0x80 | code & 0x3F
            self.size += 4
        return 0

    cdef int extend(self, bytes encoded) except -1:
        if self.size + len(encoded) > self.allocated:
            self._grow(len(encoded))
        memcpy(self.data + self.size, PyBytes_AS_STRING(encoded), len(encoded))
        self.size += len(encoded)
        return 0

    cdef int _grow(self, Py_ssize_t needed) except -1:
        cdef Py_ssize_t allocated = max(2048, 2 * (self.size + needed))
        cdef void* data = PyMem_Realloc(self.data, allocated)
        if data == NULL:
            raise MemoryError()
        self.data = <uint8_t*>data
        self.allocated = allocated
        return 0
