// Only code that leaves the stack and the link register alone is followed: stubs and plain leaves.
#include "shim/base/instruction.h"

#ifdef __aarch64__

#include <string.h>

enum { FP = 29, LINK = 30, SP = 31 };

static bool is_call(uint32_t word) {
    return word >> 26 == 0x25 || (word & 0xfefff000) == 0xd63f0000;
}

// The distance from the end of a branch whose offset has `bits` bits, from bit `low`.
static int32_t distance(uint32_t word, unsigned low, unsigned bits) {
    return ((int32_t)(word << (32 - low - bits)) >> (32 - bits)) * 4 - 4;
}

static bool touches_frame(uint32_t word) {
    unsigned first = word & 31, second = word >> 5 & 31, third = word >> 10 & 31;
    bool is_transfer = (word & 0x0a000000) == 0x08000000, is_vector = word >> 26 & 1;
    bool is_pair = (word & 0x38000000) == 0x28000000;
    bool may_write_sp = (word & 0x3f000000) == 0x11000000 || (word & 0x3fe00000) == 0x0b200000;
    if (is_transfer)
        return second == SP || (!is_vector && (first == FP || first == LINK ||
                                               (is_pair && (third == FP || third == LINK))));
    return !is_vector && (first == FP || first == LINK || (first == SP && may_write_sp));
}

struct instruction instruction_decode(const uint8_t code[2 * INSTRUCTION_LONGEST]) {
    enum { HINT = 0xd5032 };
    uint32_t word;
    memcpy(&word, code, sizeof word);
    if (word == 0xd65f03c0 || word == 0xd61f0220) // ret, or a stub's br x17
        return (struct instruction){INSTRUCTION_RETURN, 4, 0};
    if (word >> 26 == 0x05)
        return (struct instruction){INSTRUCTION_JUMP, 4, distance(word, 0, 26)};
    if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000)
        return (struct instruction){INSTRUCTION_BRANCH, 4, distance(word, 5, 19)};
    if ((word & 0x7e000000) == 0x36000000)
        return (struct instruction){INSTRUCTION_BRANCH, 4, distance(word, 5, 14)};
    bool is_control = (word & 0x1c000000) == 0x14000000 && word >> 12 != HINT;
    bool ends = is_control || word == 0 || touches_frame(word);
    return (struct instruction){ends ? INSTRUCTION_DEAD_END : INSTRUCTION_PLAIN, 4, 0};
}

// `adrp xN, page`, and soon afterwards `add x1, xN, offset`.
uintptr_t instruction_second_argument(const uint8_t code[INSTRUCTION_LONGEST], uintptr_t address) {
    uint32_t words[INSTRUCTION_LONGEST / 4];
    memcpy(words, code, sizeof words);
    if ((words[0] & 0x9f000000) != 0x90000000)
        return 0;
    intptr_t pages = distance(words[0], 5, 19) + 4 + (intptr_t)(words[0] >> 29 & 3);
    for (size_t i = 1; i < sizeof words / sizeof *words; i++)
        if ((words[i] & 0xffc003ff) == (0x91000001 | (words[0] & 31) << 5))
            return ((address >> 12) + (uintptr_t)pages) << 12 | (words[i] >> 10 & 0xfff);
    return 0;
}

bool instruction_ends_in_call(uint64_t code) {
    return is_call((uint32_t)(code >> 32));
}

#endif
