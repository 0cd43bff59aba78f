// The machine code of process/patch.h. Each processor has its own, in arch/.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

enum { STUB_CODE_SIZE = 112, STUB_LONGEST_JUMP = 5 };

struct stub {
    uint8_t code[STUB_CODE_SIZE];
    uint8_t origins[STUB_CODE_SIZE]; // for each byte of code, a matching offset in the function
    uintptr_t entry;
    uint8_t original;    // where in `code` the copied instructions start
    uint8_t from, until; // the offsets in the function of the jump, and of what follows the copy
    uint8_t jump[STUB_LONGEST_JUMP], jump_size; // what to write at `from`
} __attribute__((aligned(64)));

// How far a stub may be from any part of its function's object.
extern const uintptr_t stub_reach;

// Fills in a zeroed stub, at the address where it will run. It will jump to the address that
// `patch` starts with. False if the function starts with an instruction that we can't move.
HOOK_SAFE bool stub_build(struct stub *stub, uintptr_t entry, const void *patch);
