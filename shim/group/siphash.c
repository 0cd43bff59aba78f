#include "shim/group/siphash.h"

#include <string.h>

enum { ROUNDS_A_WORD = 2, FINAL_ROUNDS = 4 };

static void mix(uint64_t *sum, uint64_t *turned, int bits) {
    *sum += *turned;
    *turned = (*turned << bits | *turned >> (64 - bits)) ^ *sum;
}

static void stir(uint64_t state[4], int rounds) {
    while (rounds-- > 0) {
        mix(&state[0], &state[1], 13);
        mix(&state[2], &state[3], 16);
        state[0] = state[0] << 32 | state[0] >> 32;
        mix(&state[2], &state[1], 17);
        mix(&state[0], &state[3], 21);
        state[2] = state[2] << 32 | state[2] >> 32;
    }
}

static void absorb(uint64_t state[4], uint64_t word) {
    state[3] ^= word;
    stir(state, ROUNDS_A_WORD);
    state[0] ^= word;
}

uint64_t siphash(struct siphash_key key, const void *bytes, size_t size) {
    uint64_t state[4] = {key.words[0] ^ 0x736f6d6570736575, key.words[1] ^ 0x646f72616e646f6d,
                         key.words[0] ^ 0x6c7967656e657261, key.words[1] ^ 0x7465646279746573};
    const char *next = bytes;
    uint64_t word;
    for (size_t i = 0; i < size / sizeof word; i++, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        absorb(state, word);
    }
    word = 0;
    memcpy(&word, next, size % sizeof word);
    absorb(state, word | (uint64_t)size << 56);
    state[2] ^= 0xff;
    stir(state, FINAL_ROUNDS);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}
