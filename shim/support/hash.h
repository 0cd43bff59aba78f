// Hashes for tables. They spread well, and are not cryptographic.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

// 2^64 divided by the golden ratio: its multiples fall as evenly as any can.
#define HASH_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)((hash ^ word) + HASH_GOLDEN) * HASH_GOLDEN;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    const unsigned char *next = bytes;
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = hash_word(hash, word);
    }
    for (word = size; size > 0; size--)
        word = word << 8 | *next++;
    return hash_word(hash, word);
}
