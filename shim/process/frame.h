// One frame of a stack, in a word: an address inside an instruction, and the module that held it
// at that moment. Where a stack is not whole, a made-up frame says why.
#pragma once

#include "shim/base/config/settings.h"
#include "shim/process/modules.h"

typedef uint64_t frame;

// A stack in the store: see stack/stacks.h.
typedef uint32_t stack_id;

enum { FRAME_ADDRESS_BITS = 48 };

// Their addresses lie in the first page, where no code does. They are spaced because the text forms
// add 1 to each, and pprof takes it off again.
enum {
    FRAME_TOO_DEEP = 0x10,
    FRAME_LOST = 0x20,
    FRAME_SKIPPED = 0x30,
    FRAME_TABLE_FULL = 0x40,
    FRAME_NOT_SAMPLED = 0x50,
    FRAME_BEFORE_LOAD = 0x60,
    FRAME_NO_STACK = 0x70,
    FRAME_ALLOCATOR = 0x80,
    FRAME_SHIM = 0x90,
    FRAME_COLLECTOR = 0xa0,
    FRAME_KERNEL_THREAD = 0xb0,
    FRAME_NO_HOLDER = 0xe0,
    FRAME_RUNTIME_HEAP = 0xf0,
    FRAME_EARLIER_OBJECTS = 0x170,
    FRAME_AWAITABLE = 0x180,
    FRAME_MAYBE_REUSED = 0x190,
    FRAME_OTHER_STACKS = 0xfff, // as in encoder/profile.c
    FRAME_MADE_UP_LIMIT = 0x1000,
};

// Set in a frame of an interpreted function, whose other bits are runtimes/functions.h's to define.
#define FRAME_INTERPRETED (UINT64_C(1) << 63)

SIGNAL_SAFE static inline uintptr_t frame_address(frame of) {
    return of & ((UINT64_C(1) << FRAME_ADDRESS_BITS) - 1);
}

SIGNAL_SAFE static inline frame frame_make(unsigned module_id, uintptr_t address) {
    return (frame)module_id << FRAME_ADDRESS_BITS | frame_address(address);
}

SIGNAL_SAFE static inline unsigned frame_module_id(frame of) {
    return of & FRAME_INTERPRETED ? 0 : (unsigned)(of >> FRAME_ADDRESS_BITS);
}

SIGNAL_SAFE static inline const struct module *frame_module(frame of) {
    return modules_get(frame_module_id(of));
}

// The frame for an address in `module`, which may be NULL.
SIGNAL_SAFE static inline frame frame_in(const struct module *module, uintptr_t address) {
    return frame_make(module ? module->id : 0, address);
}

// The most frames that a stack has.
SIGNAL_SAFE static inline size_t frame_max_depth(void) {
    int64_t depth = settings.stack_depth;
    return depth ? (size_t)depth : SETTINGS_DEFAULT_STACK_DEPTH;
}

// The name of a made-up frame, or NULL.
SERVER_ONLY const char *frame_made_up_name(frame of);
