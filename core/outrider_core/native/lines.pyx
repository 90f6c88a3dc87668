# cython: boundscheck=False, wraparound=False
"""Reads a tool's result line by line, to tell whether any of it is new to the agent.

Each line gets 16-bit tags: of its text, of its words without those that hold a digit, and of those words without the
ones that the call gave. Tags are stored, so the hash must never change.
"""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memset

cdef enum:
    KNOWN_BYTES = 8192  # a bit for each tag
    MOST_KNOWN = 8192  # with more bits set, too many new lines would pass for known ones
    MOST_TAGS = 1024
    MOST_NUMBERED = 12
    ECHO_SLOTS = 1024

cdef enum:
    LETTER = 1
    DIGIT = 2

cdef uint8_t KINDS[256]
for _byte in range(256):
    KINDS[_byte] = DIGIT if 48 <= _byte <= 57 else LETTER * (_byte >= 128 or chr(_byte).isalpha())


@cython.final
@cython.no_gc
cdef class Lines:
    cdef readonly int count, new, renumbered  # lines with a word; those never seen; those new only in their digits
    cdef readonly int words, ids  # an id has both letters and digits
    cdef readonly uint64_t skeleton  # a digest of the words that hold no digit
    cdef readonly bytes tags  # those that are not yet known
    # For the first lines that hold a digit, two tags each: of the line's words, and of its values. That is odd if they
    # are numbers, and even if they are only ids. The last is for all the rest.
    cdef readonly bytes numbered


cdef inline uint64_t mix(uint64_t a, uint64_t b) noexcept:
    cdef uint64_t product = (a ^ b) * 0x9E3779B97F4A7C15ULL
    return product ^ (product >> 29)


cdef inline bint has(const uint8_t* known, uint16_t tag) noexcept:
    return known != NULL and known[tag >> 3] >> (tag & 7) & 1


cdef inline Py_ssize_t word_at(const uint8_t* text, Py_ssize_t at, uint64_t* word, uint8_t* kinds) noexcept:
    """Returns where the word ends. A bytes object ends in a zero, which is no part of a word."""
    cdef uint64_t running = 0
    cdef uint8_t seen = 0
    while KINDS[text[at]]:
        seen |= KINDS[text[at]]
        running = running * 131 + text[at]
        at += 1
    word[0], kinds[0] = mix(running, 1), seen
    return at


def read_lines(bytes result not None, bytes call not None, bytearray known_tags not None):
    cdef Lines lines = Lines.__new__(Lines)
    cdef const uint8_t* known = <const uint8_t*><char*>known_tags if len(known_tags) == KNOWN_BYTES else NULL
    cdef const uint8_t* text = call
    cdef uint16_t echoes[ECHO_SLOTS]
    cdef uint8_t tags[2 * MOST_TAGS + 6]
    cdef uint8_t numbered[4 * MOST_NUMBERED]
    cdef Py_ssize_t at = 0, size = len(call), tagged = 0, slot = 0
    cdef uint64_t word, exact = 0, plain = 0, own = 0, numbers = 0, rest = 0
    cdef uint8_t kinds
    memset(echoes, 0, sizeof(echoes))
    while at < size:
        at = word_at(text, at, &word, &kinds) + 1
        echoes[word % ECHO_SLOTS] = word >> 48
    text, at, size = result, 0, len(result)
    while at <= size:
        at = word_at(text, at, &word, &kinds)
        if kinds:
            lines.words += 1
            lines.ids += kinds == LETTER | DIGIT
            exact = mix(exact, word)
            if kinds == DIGIT:
                numbers = mix(numbers, word)
            elif kinds == LETTER:
                plain = mix(plain, word)
                if echoes[word % ECHO_SLOTS] != word >> 48:
                    own = mix(own, word)
        at += 1
        # A result that was serialised as JSON has a backslash and an n where a line ends.
        if text[at - 1] == 92 and text[at] == 110:
            at += 1
        elif at <= size and text[at - 1] != 10:
            continue
        if not exact:
            continue
        lines.count += 1
        lines.skeleton = mix(lines.skeleton, plain)
        if not has(known, exact):
            if own and not (has(known, plain) or has(known, own)):
                lines.new += 1
            elif exact != plain and (has(known, plain) or not plain):
                lines.renumbered += 1
            if tagged < 2 * MOST_TAGS:
                tagged = put(tags, tagged, exact)
                tagged = put(tags, tagged, plain) if plain != exact else tagged
                tagged = put(tags, tagged, own) if own != plain else tagged
        if exact != plain:
            if slot == sizeof(numbered):
                slot, rest = slot - 4, mix(rest, numbered[slot - 2] | numbered[slot - 1] << 8)
            slot = put(numbered, put(numbered, slot, plain), (numbers ^ rest) | 1 if numbers else exact << 1)
        exact = plain = own = numbers = 0
    lines.tags, lines.numbered = tags[:tagged], numbered[:slot]
    return lines


cdef inline Py_ssize_t put(uint8_t* out, Py_ssize_t at, uint16_t tag) noexcept:
    out[at], out[at + 1] = tag & 255, tag >> 8
    return at + 2


def learn(bytearray known_tags not None, bytes tags not None, int count):
    """Adds tags to the `count` that are known, and returns the new count. A full memory starts again."""
    if len(known_tags) != KNOWN_BYTES or count > MOST_KNOWN:
        known_tags[:], count = bytes(KNOWN_BYTES), 0
    cdef uint8_t* known = <uint8_t*><char*>known_tags
    cdef const uint8_t* given = tags
    cdef uint16_t tag
    cdef Py_ssize_t at
    for at in range(len(tags) // 2):
        tag = given[2 * at] | given[2 * at + 1] << 8
        count += not has(known, tag)
        known[tag >> 3] |= 1 << (tag & 7)
    return count
