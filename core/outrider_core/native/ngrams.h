/* Turns UTF-8 text into a unit vector of signed, hashed character n-grams.
 *
 * A gram is the last 64 bits of text, where a letter takes 16 bits and a CJK character or an emoji
 * takes 32: four letters, or two ideographs. Each distinct gram counts once. With frequencies, common
 * words and rows of dashes would outweigh the content, and all long texts would look alike.
 */
#ifndef OUTRIDER_NGRAMS_H
#define OUTRIDER_NGRAMS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "clones.h"

enum {
    NGRAM_DIMENSIONS = 384,
    /* Grams hash to slots, many to a bucket, so that a repeat can be told from a collision.
     * Two buckets make a dimension: one adds and one subtracts. */
    NGRAM_BUCKETS = 2 * NGRAM_DIMENSIONS,
    NGRAM_SLOTS_PER_BUCKET = 128,
    NGRAM_SLOTS = NGRAM_BUCKETS * NGRAM_SLOTS_PER_BUCKET,
    NGRAM_SAMPLES = 16,
    NGRAM_SAMPLE_BYTES = 1024,
    NGRAM_FIRST_WIDE_CHARACTER = 0x2E80,
};

typedef struct {
    uint64_t seen[NGRAM_SLOTS / 64];
    int32_t buckets[NGRAM_BUCKETS];
} ngram_counts;

static inline void ngram_count(ngram_counts *counts, uint64_t gram) {
    uint64_t hash = gram * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    uint64_t slot = hash * NGRAM_SLOTS >> 32;
    uint64_t before = counts->seen[slot / 64], after = before | UINT64_C(1) << slot % 64;
    counts->seen[slot / 64] = after;
    counts->buckets[slot / NGRAM_SLOTS_PER_BUCKET] += after != before;
}

/* Decodes a character of two to four bytes and returns its length, or 0 if it is malformed or cut short. */
static inline size_t decode_multibyte(const uint8_t *text, size_t available, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = text[0] < 0xE0 ? 2 : text[0] < 0xF0 ? 3 : 4;
    if (text[0] < 0xC0 || text[0] > 0xF4 || length > available) return 0;

    uint32_t code = text[0] & (0x7Fu >> length);
    for (size_t at = 1; at < length; at++) {
        if ((text[at] & 0xC0) != 0x80) return 0;
        code = code << 6 | (text[at] & 0x3Fu);
    }
    if (code < smallest[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return 0;
    *character = code;
    return length;
}

/* A space is imagined at each end, which gives even an empty text one gram. */
static inline __attribute__((always_inline)) void ngram_count_text(
    ngram_counts *counts, const uint8_t *text, size_t size
) {
    uint64_t gram = ' ';
    for (size_t at = 0; at < size;) {
        /* Eight bytes of ASCII need no decoding. */
        uint64_t eight = UINT64_MAX;
        if (at + 8 <= size) memcpy(&eight, text + at, 8);
        if (!(eight & UINT64_C(0x8080808080808080))) {
            for (int step = 0; step < 8; step++) ngram_count(counts, gram = gram << 16 | text[at + step]);
            at += 8;
            continue;
        }
        if (__builtin_expect(text[at] < 0x80, 1)) {
            gram = gram << 16 | text[at++];
        } else {
            uint32_t character;
            size_t length = decode_multibyte(text + at, size - at, &character);
            at += length ? length : 1;
            if (!length) continue;
            gram = gram << (character < NGRAM_FIRST_WIDE_CHARACTER ? 16 : 32) | character;
        }
        ngram_count(counts, gram);
    }
    ngram_count(counts, gram << 16 | ' ');
}

/* Writes NGRAM_DIMENSIONS floats. A long text is sampled evenly, from its first byte to its last. */
CLONED static void ngram_vector(const uint8_t *text, size_t size, float *vector) {
    ngram_counts counts;
    memset(&counts, 0, sizeof counts);
    if (size <= NGRAM_SAMPLES * NGRAM_SAMPLE_BYTES) {
        ngram_count_text(&counts, text, size);
    } else {
        for (uint64_t sample = 0; sample < NGRAM_SAMPLES; sample++) {
            uint64_t start = sample * (size - NGRAM_SAMPLE_BYTES) / (NGRAM_SAMPLES - 1);
            ngram_count_text(&counts, text + start, NGRAM_SAMPLE_BYTES);
        }
    }

    /* Whole numbers keep the length exact, in whatever order the compiler sums them. */
    int32_t weights[NGRAM_DIMENSIONS], squares = 0;
    for (size_t at = 0; at < NGRAM_DIMENSIONS; at++) {
        weights[at] = counts.buckets[at] - counts.buckets[NGRAM_DIMENSIONS + at];
        squares += weights[at] * weights[at];
    }
    if (squares == 0) { /* The few grams of a tiny text can cancel out; keep the half that adds. */
        for (size_t at = 0; at < NGRAM_DIMENSIONS; at++) {
            weights[at] = counts.buckets[at];
            squares += weights[at] * weights[at];
        }
    }
    double scale = 1.0 / sqrt(squares);
    for (size_t at = 0; at < NGRAM_DIMENSIONS; at++) vector[at] = (float)(weights[at] * scale);
}

#endif
