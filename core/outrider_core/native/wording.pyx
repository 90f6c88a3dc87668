# cython: boundscheck=False, wraparound=False
"""Reads a normalised message once: finds listed phrases, cuts out what does not count, and sketches the rest.

Sketches are stored, so the hashes here, in tokens.h and in terms.h must never change.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset


cdef extern from "tokens.h":
    enum:
        HAS_DIGIT, HAS_LETTER, UNSPACED, SCRAMBLED
    ctypedef struct Token:
        uint64_t hash
        uint32_t start, end, cues
        uint8_t shape, joint
    uint64_t mix(uint64_t a, uint64_t b)
    int tokenise(const uint8_t* text, size_t size, size_t* position, Token* tokens, int capacity)

cdef extern from "terms.h":
    ctypedef struct Terms:
        uint32_t count, ceiling
    uint32_t term_of(const uint8_t* text, size_t size, const Token* token, uint64_t whole)
    void add_terms(Terms* terms, const uint32_t* hashes, uint32_t count)
    void write_terms(const Terms* terms, uint8_t* out)


cpdef enum Cue:
    FILLER = 1
    COURTESY = 2
    OBJECTION = 4
    APPROVAL = 8
    FAILURE = 16
    SUCCESS = 32
    NOT_FOUND = 64
    EXHAUSTED = 128
    THROTTLED = 256
    PAUSE = 512
    FAREWELL = 1024
    DRAW = 8192
    # The rest mark a neighbouring value, which `read` can cut out.
    COUNTER = 16384  # attempt 3
    COUNTED = 32768  # 3次尝试
    RETRY_KEY = 65536  # idempotency_key: anything
    POSITION = 131072  # page 3
    RECEIPT = 262144  # request id 77; also whatever looks like a time or a random id
    DURATION = 524288  # 3 seconds

cdef enum:
    CUT = 1048576
    BEGINS_PHRASE = 2097152
    BATCH = 512
    LONGEST_PHRASE = 6
    LEXICON_SLOTS = 16384
    SEEN_SLOTS = 8192
    OPENING_WORDS = 32
    SKETCH_BITS = 512
    SKETCH_BYTES = 64
    MOST_RECEIPTS = 3  # more random ids than this in one message are its data


@cython.final
@cython.no_gc
cdef class Wording:
    """What `Lexicon.read` found."""

    cdef readonly bytes text  # the message without the values that were cut
    cdef readonly bytes terms  # see terms.h
    cdef readonly uint32_t cues, opening_cues
    cdef readonly uint32_t figures  # a digest of its numbers and ids, in order; 0 if it has none
    cdef readonly uint32_t substance  # a digest of its words of substance, in order
    cdef readonly Py_ssize_t length, words, courtesies  # all words; distinct ones of substance; polite phrases
    # Each distinct word of substance flips one bit of the first half, and each use of a filler word one of the
    # second. What two messages share cancels out, however long they are, and leaves their difference.
    cdef uint8_t _sketch[2 * SKETCH_BYTES]

    @property
    def sketch(self):
        return PyBytes_FromStringAndSize(<char*>self._sketch, sizeof(self._sketch))


@cython.final
cdef class Lexicon:
    """Normalised phrases, each with its cues. Where two overlap, the earlier and then the longer one wins."""

    # A slot holds the top of a phrase's hash above its cues, so that a look-up touches one cache line.
    cdef uint64_t _slots[LEXICON_SLOTS]

    def __cinit__(self, phrases):
        cdef Token tokens[LONGEST_PHRASE + 1]
        cdef bytes phrase
        cdef size_t position
        cdef uint64_t running
        cdef int count, index, total = 0
        for phrase, cues in phrases:
            position = 0
            count = tokenise(phrase, len(phrase), &position, tokens, LONGEST_PHRASE + 1)
            total += count
            if not 1 <= count <= LONGEST_PHRASE or total > LEXICON_SLOTS // 2:
                raise ValueError(f"the lexicon has no place for {phrase!r}")
            running = tokens[0].hash
            for index in range(1, count):
                self._add(running, BEGINS_PHRASE)
                running = mix(running, tokens[index].hash)
            self._add(running, cues)

    def read(self, bytes normalised not None, uint32_t cut):
        """Describe a message, without the values that the cues in `cut` mark."""
        cdef Wording wording = Wording.__new__(Wording)
        cdef Token tokens[BATCH]
        cdef Tally tally
        cdef const uint8_t* text = normalised
        cdef size_t size = len(normalised), position = 0, copied = 0
        cdef bytearray kept = None
        cdef int count, index, receipts = 0
        _start_tally(&tally, size)
        while position < size:
            count = tokenise(text, size, &position, tokens, BATCH)
            wording.courtesies += self._mark_phrases(tokens, count)
            if _holds_values(tokens, count, cut) and _mark_values(text, tokens, count, cut, &receipts):
                kept = bytearray() if kept is None else kept
                for index in range(count):
                    if tokens[index].cues & CUT:
                        kept += normalised[copied:tokens[index].start]
                        copied = tokens[index].end
            _take_in(wording, &tally, text, size, tokens, count)
        wording.terms = PyBytes_FromStringAndSize(NULL, 2 * tally.terms.count)
        write_terms(&tally.terms, <uint8_t*>PyBytes_AS_STRING(wording.terms))
        wording.text = normalised if kept is None else bytes(kept) + normalised[copied:]
        return wording

    cdef inline size_t _slot(self, uint64_t phrase) noexcept:
        cdef size_t slot = phrase % LEXICON_SLOTS
        while (self._slots[slot] != 0) & ((self._slots[slot] ^ phrase) >> 32 != 0):
            slot = (slot + 1) % LEXICON_SLOTS
        return slot

    cdef void _add(self, uint64_t phrase, uint32_t cues) noexcept:
        self._slots[self._slot(phrase)] |= phrase >> 32 << 32 | cues

    cdef int _mark_phrases(self, Token* tokens, int count) noexcept:
        """Give each word the cues of its phrase, and count the courtesies."""
        cdef int first = 0, last, end, courtesies = 0
        cdef uint64_t running
        cdef uint32_t found, cues
        while first < count:
            running = tokens[first].hash
            found = <uint32_t>self._slots[self._slot(running)]
            cues = found & (CUT - 1)
            last = end = first
            while found & BEGINS_PHRASE and last + 1 < count:
                last += 1
                running = mix(running, tokens[last].hash)
                found = <uint32_t>self._slots[self._slot(running)]
                if found & (CUT - 1):
                    cues, end = found & (CUT - 1), last
            courtesies += (cues & COURTESY) != 0
            while first <= end:
                tokens[first].cues = cues
                first += 1
        return courtesies


def difference(bytes first not None, bytes second not None):
    """Return how many words of substance, and how many fillers, only one sketch holds. Large counts run low."""
    if len(first) != 2 * SKETCH_BYTES or len(second) != 2 * SKETCH_BYTES:
        raise ValueError("a sketch is 128 bytes long")
    cdef const uint8_t* a = first
    cdef const uint8_t* b = second
    return _differing_bits(a, b), _differing_bits(a + SKETCH_BYTES, b + SKETCH_BYTES)


cdef extern from *:
    int __builtin_popcountll(uint64_t bits)


cdef int _differing_bits(const uint8_t* a, const uint8_t* b) noexcept:
    cdef uint64_t left, right
    cdef int at, total = 0
    for at in range(0, SKETCH_BYTES, 8):
        memcpy(&left, a + at, 8)
        memcpy(&right, b + at, 8)
        total += __builtin_popcountll(left ^ right)
    return total


cdef bint _holds_values(const Token* tokens, int count, uint32_t cut) noexcept:
    cdef uint32_t cues = 0, shapes = 0
    cdef int index
    for index in range(count):
        cues |= tokens[index].cues
        shapes |= tokens[index].shape
    return cues & cut or (cut & RECEIPT and shapes & HAS_DIGIT)


cdef bint _mark_values(const uint8_t* text, Token* tokens, int count, uint32_t cut, int* receipts) noexcept:
    """Mark the values to cut, and say whether there are any. A value is a run of joined words, like 1.5 or a-b."""
    cdef int first = 0, end, index
    cdef uint32_t before = 0, after
    cdef uint8_t shape
    cdef bint marked = False, unwanted
    while first < count:
        shape, end = tokens[first].shape, first + 1
        if tokens[first].cues < COUNTER or (before & cut and not before & tokens[first].cues):
            while end < count and tokens[end].joint and (shape & HAS_DIGIT or tokens[end].cues < COUNTER):
                shape |= tokens[end].shape
                end += 1
            unwanted = before & cut & RETRY_KEY
            if shape & HAS_DIGIT and not unwanted:
                after = tokens[end].cues if end < count else 0
                unwanted = (
                    before & cut & RECEIPT
                    or (before & cut & (COUNTER | POSITION) and not shape & HAS_LETTER)
                    or after & cut & (COUNTED | DURATION)
                    or (cut & RECEIPT and _is_time(text, tokens + first, end - first))
                )
                if cut & RECEIPT and shape & SCRAMBLED and not unwanted:
                    receipts[0] += 1
                    unwanted = receipts[0] <= MOST_RECEIPTS
            if unwanted:
                marked = True
                for index in range(first, end):
                    tokens[index].cues = CUT
        before = tokens[end - 1].cues
        first = end
    return marked


cdef bint _is_time(const uint8_t* text, const Token* run, int count) noexcept:
    """Is this 12:30, an ISO or Unix timestamp, or a duration like 1.5s or 40ms?"""
    if not 48 <= text[run[0].start] <= 57:
        return False
    cdef int index
    for index in range(1, count):
        if run[index].joint == 58:  # a colon
            return True
    cdef uint32_t digits = run[0].end - run[0].start, last = run[count - 1].end - 1
    if run[0].shape == HAS_DIGIT and (digits == 10 or digits == 13) and text[run[0].start] == 49:
        return True
    return text[last] == 115 and (text[last - 1] <= 57 or (text[last - 1] == 109 and text[last - 2] <= 57))


ctypedef struct Tally:
    uint32_t seen[SEEN_SLOTS]
    size_t slots, filled
    Terms terms
    uint64_t character  # the word before, if it was of substance and in an unspaced script


cdef void _start_tally(Tally* tally, size_t size) noexcept:
    tally.slots = 64
    while tally.slots < size and tally.slots < SEEN_SLOTS:
        tally.slots *= 2
    memset(tally.seen, 0, tally.slots * sizeof(uint32_t))
    tally.filled = tally.character = tally.terms.count = 0
    tally.terms.ceiling = <uint32_t>-1


cdef inline bint _is_first_sight(Tally* tally, uint64_t word) noexcept:
    cdef uint32_t tag = <uint32_t>(word >> 32) | 1
    cdef size_t slot = word & (tally.slots - 1)
    while (tally.seen[slot] != 0) & (tally.seen[slot] != tag):
        slot = (slot + 1) & (tally.slots - 1)
    cdef bint is_first = tally.seen[slot] == 0
    tally.seen[slot] = tag
    tally.filled += is_first
    if 4 * tally.filled > 3 * tally.slots:  # a full table forgets words, which only makes messages less alike
        memset(tally.seen, 0, tally.slots * sizeof(uint32_t))
        tally.filled = 0
    return is_first


cdef inline void _flip(uint8_t* sketch, uint64_t item) noexcept:
    cdef uint64_t bit = (item >> 20) % SKETCH_BITS
    sketch[bit >> 3] ^= 1 << (bit & 7)


cdef void _take_in(
    Wording wording, Tally* tally, const uint8_t* text, size_t size, const Token* tokens, int count
) noexcept:
    # Fillers and substance alternate unpredictably, so the first pass sorts them without branching.
    cdef uint64_t words[BATCH]
    cdef uint64_t fillers[BATCH]
    cdef const Token* sources[BATCH]
    cdef uint32_t terms[BATCH]
    cdef const Token* token
    cdef Py_ssize_t opening = OPENING_WORDS - wording.length
    cdef uint32_t cues = 0, substance = wording.substance
    cdef int index, substantial, word_count = 0, filler_count = 0, distinct = 0
    for index in range(count):
        token = tokens + index
        if token.cues & CUT:
            continue
        cues |= token.cues
        if word_count + filler_count < opening:
            wording.opening_cues = wording.opening_cues | cues
        if token.shape & HAS_DIGIT:
            wording.figures = <uint32_t>mix(wording.figures, token.hash) | 1
        substantial = (token.cues & (FILLER | COURTESY)) == 0
        words[word_count] = fillers[filler_count] = token.hash
        sources[word_count] = token
        if token.shape & UNSPACED:
            # One character says little, so a word is a character with the one before it.
            if tally.character:
                words[word_count] = mix(tally.character, token.hash)
            tally.character = token.hash * substantial
        else:
            tally.character = 0
        word_count += substantial
        filler_count += 1 - substantial
    for index in range(filler_count):
        _flip(wording._sketch + SKETCH_BYTES, fillers[index])
    for index in range(word_count):
        substance = substance * 31 + <uint32_t>words[index]
        words[distinct], sources[distinct] = words[index], sources[index]
        distinct += _is_first_sight(tally, words[index])
    for index in range(distinct):
        _flip(wording._sketch, words[index])
        terms[index] = term_of(text, size, sources[index], words[index])
    add_terms(&tally.terms, terms, distinct)
    wording.words += distinct
    wording.cues |= cues
    wording.substance = substance
    wording.length += word_count + filler_count
