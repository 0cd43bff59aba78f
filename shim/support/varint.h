// Unsigned LEB128, the numbers of both protobuf and Go's traces.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { VARINT_LARGEST = 10 };

static inline size_t varint_size(uint64_t value) {
    return (size_t)(63 - __builtin_clzll(value | 1)) / 7 + 1;
}

// Returns the end of what it wrote.
static inline uint8_t *varint_write(uint8_t *next, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *next++ = (uint8_t)(value | 0x80);
    *next++ = (uint8_t)value;
    return next;
}

// Moves `*next` past the number. False if it is cut off or too long.
static inline bool varint_read(const uint8_t **next, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; *next < end && shift < 64; shift += 7) {
        uint8_t byte = *(*next)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}
