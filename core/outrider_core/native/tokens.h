// Splits normalised UTF-8 into words. In scripts written without spaces, each character is a word.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "clones.h"

enum {
    HAS_DIGIT = 1,
    HAS_LETTER = 2,
    NOT_HEX = 4,
    UNSPACED = 8,
    SCRAMBLED = 16,  // digits and letters take turns, as in a random id
};

typedef struct {
    uint64_t hash;
    uint32_t start, end;
    uint32_t cues;
    uint8_t shape;
    uint8_t joint;  // the one sign that ties it to the word before, as in 12:30 or a-b; else 0
} Token;

static inline uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a * 0x9E3779B97F4A7C15u + b) * 0xD6E8FEB86659FD93u;
    return x ^ (x >> 32);
}

static const uint8_t ASCII_SHAPES[256] = {
    ['0' ... '9'] = HAS_DIGIT,
    ['a' ... 'f'] = HAS_LETTER,
    ['g' ... 'z'] = HAS_LETTER | NOT_HEX,
};

static const uint8_t JOINTS[256] = {['-'] = '-', ['_'] = '_', ['.'] = '.', [':'] = ':', ['+'] = '+'};

// The shape of the character at `at`, or 0 if it is no part of a word.
static inline uint8_t shape_at(const uint8_t *text, size_t at, size_t size, size_t *width) {
    uint8_t lead = text[at];
    *width = lead < 0xC0 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (at + *width > size) *width = 1;
    if (*width == 1) return ASCII_SHAPES[lead];
    uint32_t code = lead & (0xFF >> (*width + 1));
    for (size_t i = 1; i < *width; i++) code = code << 6 | (text[at + i] & 0x3F);
    if (code < 0xC0 || (code >= 0x2000 && code < 0x2C00) || (code >= 0x3000 && code < 0x3040) ||
        (code >= 0x1F000 && code < 0x20000))
        return 0;  // punctuation, symbols and emoji
    if ((code >= 0x660 && code <= 0x669) || (code >= 0x6F0 && code <= 0x6F9) ||
        (code >= 0x900 && code < 0xE00 && (code & 0x7F) >= 0x66 && (code & 0x7F) <= 0x6F))
        return HAS_DIGIT;  // Arabic, Persian and Indic digits
    if ((code >= 0xE00 && code < 0x10A0) || (code >= 0x1780 && code < 0x1800) || (code >= 0x3040 && code < 0xA000) ||
        code >= 0x20000)
        return HAS_LETTER | NOT_HEX | UNSPACED;  // Thai to Burmese, Khmer, kana and Han
    return HAS_LETTER | NOT_HEX;
}

// The width of the apostrophe at `at` if a letter follows it, as in "you're"; else 0.
static inline size_t apostrophe_at(const uint8_t *text, size_t at, size_t size) {
    size_t width = text[at] == '\'';
    if (text[at] == 0xE2 && at + 2 < size && text[at + 1] == 0x80 && text[at + 2] == 0x99) width = 3;
    return width && at + width < size && (ASCII_SHAPES[text[at + width]] & HAS_LETTER) ? width : 0;
}

static inline int is_scrambled(const uint8_t *text, const Token *token) {
    if (token->end - token->start < 8 || (token->shape & (HAS_DIGIT | HAS_LETTER)) != (HAS_DIGIT | HAS_LETTER)) return 0;
    int turns = 0;
    for (size_t at = token->start + 1; at < token->end; at++) turns += (text[at] <= '9') != (text[at - 1] <= '9');
    return turns >= 3 || !(token->shape & NOT_HEX);
}

// How many of the eight bytes at `text` are the letters a to z before any other, and those letters as a number.
static inline size_t plain_letters(const uint8_t *text, uint64_t *letters) {
    const uint64_t each = 0x0101010101010101u, high = 0x80 * each;
    uint64_t bytes;
    memcpy(&bytes, text, 8);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    bytes = __builtin_bswap64(bytes);
#endif
    uint64_t low = bytes & ~high;
    uint64_t others = (bytes | ~(low + (0x80 - 'a') * each) | (low + (0x7F - 'z') * each)) & high;
    *letters = bytes & (((others & -others) >> 7) - 1);
    return others ? __builtin_ctzll(others) / 8 : 8;
}

// Most words are up to 15 plain letters before a space or a sign. Reads such a word, or returns 0.
static inline int read_plain_word(const uint8_t *text, size_t at, size_t size, Token *token) {
    if (at + 17 > size) return 0;
    uint64_t first, second;
    size_t length = plain_letters(text + at, &first), more = plain_letters(text + at + 8, &second);
    int is_long = length == 8;
    length += is_long ? more : 0;
    uint8_t next = text[at + length];
    if ((length == 0) | (length == 16) | (next >= 0x80) | (next == '\'') | (ASCII_SHAPES[next] != 0)) return 0;
    uint64_t long_hash = mix(mix(0, first), second), short_hash = mix(0, first);
    token->hash = is_long ? long_hash : short_hash;
    token->end = at + length;
    token->shape = HAS_LETTER | NOT_HEX;
    return 1;
}

// Reads any word, and hashes it as `read_plain_word` would: eight bytes at a time.
static inline void read_word(const uint8_t *text, size_t at, size_t size, Token *token) {
    size_t width, held = 0;
    uint64_t hash = 0, bytes = 0;
    uint8_t shape = shape_at(text, at, size, &width);
    for (;;) {
        while (width--) {
            bytes |= (uint64_t)text[at++] << 8 * held;
            if (++held == 8) hash = mix(hash, bytes), bytes = held = 0;
        }
        if ((shape & UNSPACED) || at >= size) break;
        at += apostrophe_at(text, at, size);
        uint8_t next = shape_at(text, at, size, &width);
        if (!next || (next & UNSPACED)) break;
        shape |= next;
    }
    token->hash = mix(hash, bytes);
    token->end = at;
    token->shape = shape;
    if (is_scrambled(text, token)) token->shape |= SCRAMBLED;
}

// Fills `tokens` from `*position` on, moves `*position` past the last of them, and returns how many there are.
CLONED __attribute__((flatten, unused)) static int tokenise(
    const uint8_t *restrict text, size_t size, size_t *position, Token *restrict tokens, int capacity
) {
    size_t at = *position, width;
    int count = 0;
    while (count < capacity) {
        size_t gap = at;
        at += at < size && text[at] == ' ';
        if (at < size && (uint8_t)(text[at] - 'a') > 'z' - 'a')
            while (at < size && !shape_at(text, at, size, &width)) at += width;
        if (at >= size) break;
        Token *token = &tokens[count++];
        token->joint = at == gap + 1 ? JOINTS[text[gap]] : 0;
        token->start = at;
        token->cues = 0;
        if (!read_plain_word(text, at, size, token)) read_word(text, at, size, token);
        at = token->end;
    }
    *position = at;
    return count;
}
