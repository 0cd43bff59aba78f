// The machine code of process/patch.h. Each processor has its own, in arch/.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STUB_CODE_SIZE = 128, STUB_LONGEST_JUMP = 5 };

// A stub may make one of the tests of heap_fast_path.h on an argument itself, and pass its
// handler by if that would do nothing more. That takes a third of the time.
enum stub_shortcut {
    STUB_NO_SHORTCUT,
    STUB_FIRST_IS_SIZE,
    STUB_SECOND_IS_SIZE,
    STUB_FIRST_IS_BLOCK
};

// What a stub reads. Either may be changed at any time.
struct stub_controls {
    void *_Atomic handler;
    _Atomic size_t shortcut_below; // for a size; at most HEAP_SMALL + 1
};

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

// Fills in a zeroed stub, at the address where it will run. The handler gets `controls` in the
// first floating-point register. False if the function starts with an instruction that we can't
// move.
HOOK_SAFE bool stub_build(struct stub *stub, uintptr_t entry, const struct stub_controls *controls,
                          enum stub_shortcut shortcut);
