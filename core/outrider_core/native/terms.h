// The terms of a message: a 16-bit tag for each distinct word of substance, in order, and a sample if there are many.
#pragma once
#include "tokens.h"

enum { MOST_TERMS = 64, STEM_LETTERS = 5, FIGURE_TAG = 1 };

typedef struct {
    uint32_t hashes[MOST_TERMS + 1];
    uint32_t count;
    uint32_t ceiling;  // only hashes below this are kept, so every message samples the same words
} Terms;

// A hash that `total` shares with `totals`, and `collect` with `collecting`. Other words keep `whole`.
static inline uint32_t term_of(const uint8_t *text, size_t size, const Token *token, uint64_t whole) {
    uint64_t bytes = 0;
    if (__builtin_expect(token->start + 8 <= size, 1)) memcpy(&bytes, text + token->start, 8);
    else for (size_t at = token->start; at < size; at++) ((uint8_t *)&bytes)[at - token->start] = text[at];
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    bytes = __builtin_bswap64(bytes);
#endif
    size_t length = token->end - token->start;
    length -= (length > 3) & (text[token->end - 1] == 's');
    bytes &= ((uint64_t)1 << 8 * (length < STEM_LETTERS ? length : STEM_LETTERS)) - 1;
    uint32_t figure = token->shape & HAS_DIGIT ? FIGURE_TAG : 0;
    uint64_t hash = (bytes & 0x8080808080u) | figure ? whole : mix(0, bytes);
    // A number may be all that is new in a long text, so a low hash keeps it in the sample.
    return ((uint32_t)hash & (UINT32_MAX >> 4 * figure) & ~(uint32_t)FIGURE_TAG) | figure;
}

// Adds `count` hashes, and halves the sample until it fits.
CLONED __attribute__((unused)) static void add_terms(Terms *terms, const uint32_t *hashes, uint32_t count) {
    uint32_t ceiling = terms->ceiling, kept;
    for (;; ceiling /= 2) {
        kept = 0;
        for (uint32_t at = 0; at < terms->count; at++) kept += terms->hashes[at] < ceiling;
        for (uint32_t at = 0; at < count; at++) kept += hashes[at] < ceiling;
        if (kept <= MOST_TERMS) break;
    }
    kept = 0;
    for (uint32_t at = 0, held = terms->count; at < held + count; at++) {
        uint32_t hash = at < held ? terms->hashes[at] : hashes[at - held];
        terms->hashes[kept] = hash;
        kept += hash < ceiling;
    }
    terms->count = kept;
    terms->ceiling = ceiling;
}

// Writes two bytes for each term, the low one first.
static inline void write_terms(const Terms *terms, uint8_t *out) {
    for (uint32_t at = 0; at < terms->count; at++) {
        out[2 * at] = (uint8_t)terms->hashes[at];
        out[2 * at + 1] = (uint8_t)(terms->hashes[at] >> 8);
    }
}
