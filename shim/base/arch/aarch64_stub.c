#include "shim/base/stub.h"

#ifdef __aarch64__

#include "shim/base/instruction.h"

#include <string.h>

const uintptr_t stub_reach = 127 * MIB;

// The stub's code, in words.
enum { ORIGINAL = 4, RESUME, TAKEN, PATCH = 8, VALUE = 10, WORDS = 12 };

static uint32_t jump(uintptr_t from, uintptr_t to) {
    return 0x14000000 | ((uint32_t)((to - from) >> 2) & 0x3ffffff);
}

// ldr, from so many words on.
static uint32_t load(unsigned into, unsigned words) {
    return 0x58000000 | words << 5 | into;
}

// What adr or adrp at `address` gives.
static uint64_t address_from(uint32_t word, uintptr_t address) {
    uint64_t offset = (uint64_t)(int64_t)((int32_t)(word << 8) >> 13) << 2 | (word >> 29 & 3);
    return word >> 31 ? ((address >> 12) + offset) << 12 : address + offset;
}

// Data processing, loads and stores other than of a literal, hints, mrs, ret and br.
static bool runs_anywhere(uint32_t word) {
    return (word & 0x1c000000) == 0x10000000 || (word & 0x06000000) == 0x06000000 ||
           (word & 0x0e000000) == 0x0a000000 ||
           ((word & 0x0a000000) == 0x08000000 && (word & 0x3b000000) != 0x18000000) ||
           word >> 12 == 0xd5032 || word >> 20 == 0xd53 || (word & 0xffbffc1f) == 0xd61f0000;
}

// The replaced instruction may be a landing pad, but a page that has been patched needs none.
bool stub_build(struct stub *stub, uintptr_t entry, const struct stub_controls *controls,
                enum stub_shortcut shortcut) {
    (void)shortcut;
    uint32_t word = *(const uint32_t *)entry;
    uintptr_t code = (uintptr_t)stub->code;
    struct instruction instruction = instruction_decode((const uint8_t *)entry);
    uintptr_t target = entry + 4 + (uintptr_t)(intptr_t)instruction.amount;
    // fmov d0, x16; ldr x17, [x16]; br x17
    uint32_t words[WORDS] = {
        load(16, PATCH), 0x9e670200, 0xf9400211,
        0xd61f0220,      word,       jump(code + RESUME * sizeof word, entry + 4)};
    memcpy(words + PATCH, &(uintptr_t){(uintptr_t)controls}, sizeof(uintptr_t));
    if (instruction.effect == INSTRUCTION_JUMP) {
        words[ORIGINAL] = jump(code + ORIGINAL * sizeof word, target);
    } else if (instruction.effect == INSTRUCTION_BRANCH) {
        uint32_t offset = (word & 0x7e000000) == 0x36000000 ? 0x3fff : 0x7ffff;
        words[ORIGINAL] = (word & ~(offset << 5)) | (TAKEN - ORIGINAL) << 5;
        words[TAKEN] = jump(code + TAKEN * sizeof word, target);
    } else if ((word & 0x1f000000) == 0x10000000) {
        words[ORIGINAL] = load(word & 31, VALUE - ORIGINAL);
        memcpy(words + VALUE, &(uint64_t){address_from(word, entry)}, sizeof(uint64_t));
    } else if (!runs_anywhere(word)) {
        return false;
    }
    memcpy(stub->code, words, sizeof words);
    stub->origins[RESUME * sizeof word] = stub->until = stub->jump_size = sizeof word;
    stub->entry = entry;
    stub->original = ORIGINAL * sizeof word;
    memcpy(stub->jump, &(uint32_t){jump(entry, code)}, sizeof word);
    return true;
}

#endif
