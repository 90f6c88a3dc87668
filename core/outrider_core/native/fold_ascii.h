/* Lower-cases ASCII letters, and collapses and trims ASCII whitespace. Other bytes pass through. */
#ifndef OUTRIDER_FOLD_ASCII_H
#define OUTRIDER_FOLD_ASCII_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t byte_block __attribute__((vector_size(16)));

/* The ten ASCII characters for which str.isspace() holds: 9 to 13 and 28 to 32. */
static inline byte_block spaces_in(byte_block bytes) {
    return (byte_block)((bytes - 9 < 5) | (bytes - 28 < 5));
}

/* Folds 16 bytes at once, unless a space follows a space and the output must shrink. Reads text[-1]. */
static inline int fold_block(const uint8_t *text, uint8_t *out) {
    byte_block bytes, before;
    memcpy(&bytes, text, sizeof bytes);
    memcpy(&before, text - 1, sizeof before);

    byte_block spaces = spaces_in(bytes), doubled = spaces & spaces_in(before);
    uint64_t halves[2];
    memcpy(halves, &doubled, sizeof halves);
    if (halves[0] | halves[1]) return 0;

    bytes |= (byte_block)(bytes - 'A' < 26) & 0x20;
    bytes = (bytes & ~spaces) | (spaces & ' ');
    memcpy(out, &bytes, sizeof bytes);
    return 1;
}

/* Writes at most `size` bytes to `out`, which must not overlap `text`, and returns how many. */
static size_t fold_ascii(const uint8_t *text, size_t size, uint8_t *out) {
    size_t written = 0;
    int after_space = 1;
    for (size_t start = 0; start < size; start += sizeof(byte_block)) {
        size_t end = start + sizeof(byte_block);
        if (start > 0 && end <= size && fold_block(text + start, out + written)) {
            written += sizeof(byte_block);
            after_space = out[written - 1] == ' ';
            continue;
        }
        for (size_t at = start; at < end && at < size; at++) {
            uint8_t byte = text[at];
            int space = ((uint8_t)(byte - 9) < 5) | ((uint8_t)(byte - 28) < 5);
            out[written] = space ? ' ' : byte | ((uint8_t)(byte - 'A') < 26) << 5;
            written += !(space & after_space);
            after_space = space;
        }
    }
    return written - (written > 0 && after_space);
}

#endif
